"""Running commands in turns, and printing what they took."""

import os
import statistics
import subprocess
import time

ROUNDS = 5


def run(script, env, code=0):
    started = time.perf_counter()
    process = subprocess.run(script, shell=True, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    seconds = time.perf_counter() - started
    _check(script, process, code)
    return seconds


def in_turns(scripts, env, code=0, rounds=ROUNDS):
    """Median seconds of each script, after one round that fills caches. Only the first may exit with `code`."""
    times = [
        [run(script, env, 0 if index else code) for index, script in enumerate(scripts)] for _ in range(rounds + 1)
    ]
    return [statistics.median(column) for column in zip(*times[1:], strict=True)]


def peak_megabytes(command, env, code=0):
    """From a small parent: a child's peak includes that of the process that forked it."""
    probe = (
        "import resource, subprocess, sys; code = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss); sys.exit(code)"
    )
    words = ["python", "-c", probe, *command.split()]
    process = subprocess.run(words, env=env, stdin=subprocess.DEVNULL, capture_output=True)
    _check(command, process, code)
    return int(process.stdout) / 1024


def _check(command, process, code):
    if process.returncode != code:
        raise RuntimeError(f"{command} exited {process.returncode}: {process.stderr.decode()[-2000:]}")


def cpu_seconds(process):
    with open(f"/proc/{process.pid}/stat") as file:  # noqa: PTH123
        return sum(map(int, file.read().split()[13:15])) / os.sysconf("SC_CLK_TCK")


def report(title, **figures):
    cells = (
        f"{name.replace('_', ' ')} {value:.3f}" if isinstance(value, float) else f"{name.replace('_', ' ')} {value}"
        for name, value in figures.items()
    )
    print(f"{title:<50} {'; '.join(cells)}", flush=True)
