"""Commands that wait: how soon they return after the cluster has changed."""

import signal
import statistics
import subprocess
import time

from benchmarks.measure import cpu_seconds, report, run
from support.names import ADD, SECURE_BOOT_LOG, SET

COMMAND = "gpunodes " + " ".join(ADD)
# The manual's order on the same clock, at its best: no sleeps and no polling interval.
IN_SERIES = f"""set -e
{COMMAND} --replicas 2 --no-install --until node
gpunodes install --yes
gpunodes verify --wait"""
CLOCK = {"provision": 2, "boot": 4, "install": 4, "nfd": 1, "driver": 3, "validate": 1}


def lag(script, env, since, code=0):
    seconds = run(script, env, code)
    ended = time.time()
    return seconds, ended - since()


def last_usable(lab, nodes):
    """The lab notes when each node became usable only on its next pass, which may come after the command ends."""
    lab.wait_for(lambda: len(lab.usable_at) == nodes)
    return max(lab.usable_at.values())


def add(lab, env, slow):
    def from_bare(script):
        lab.reset(operators=False)
        lab.clock.set(**CLOCK)
        return lag(script, slow, lambda: last_usable(lab, 2))

    rounds = [(*from_bare(f"{COMMAND} --replicas 2"), from_bare(IN_SERIES)[0]) for _ in range(3)]
    ours, lags, serial = zip(*rounds, strict=True)
    report(
        "add, bare cluster, 2 nodes",
        seconds=statistics.median(ours),
        in_series=statistics.median(serial),
        worst_lag=max(lags),
    )
    report(
        "scale 2 to 3",
        lag=lag(f"gpunodes scale {SET} --replicas 3 --yes", slow, lambda: last_usable(lab, 3))[1],
    )
    report("verify --smoke-test, 3 nodes", seconds=run("gpunodes verify --smoke-test", slow))
    report("remove, 3 nodes", seconds=run(f"gpunodes remove {SET} --yes", slow))


def fatal(lab, env, slow):
    faults = {
        "insert_error": (403, "Quota 'GPUS_ALL_REGIONS' exceeded. Limit: 0.0 globally."),
        "driver_log": SECURE_BOOT_LOG,
        "install_plan_failure": "error creating csv",
    }
    for name, value in faults.items():
        lags = []
        for _ in range(3):
            lab.reset(operators=name != "install_plan_failure")
            lab.faults.set(**{name: value})
            lags.append(lag(COMMAND, slow, lambda: lab.fault_at, code=1)[1])
        report(f"fatal cause: {name.replace('_', ' ')}", worst_lag=max(lags))


def hundred(lab, env, slow):
    lags = []
    for _ in range(3):
        lab.reset()
        lags.append(lag(f"{COMMAND} --replicas 100", slow, lambda: last_usable(lab, 100))[1])
    report("add --replicas 100", worst_lag=max(lags))

    lab.reset()
    lab.clock.driver = 999
    process = subprocess.Popen([*COMMAND.split(), "--replicas", "100"], env=env, stderr=subprocess.DEVNULL)
    lab.wait_for(
        lambda: len(lab.api.list("pods", selector="app=nvidia-operator-validator")) == 100, timeout=200, interval=1
    )
    time.sleep(15)
    for minute in ("first", "second", "third"):
        requests, cpu = len(lab.relay.requests), cpu_seconds(process)
        time.sleep(60)
        report(
            f"idle wait on 100 nodes, {minute} minute",
            requests=len(lab.relay.requests) - requests,
            CPU_percent=(cpu_seconds(process) - cpu) / 0.6,
        )
    started = time.perf_counter()
    process.send_signal(signal.SIGINT)
    process.wait()
    report("Ctrl-C in that wait", seconds=time.perf_counter() - started)
