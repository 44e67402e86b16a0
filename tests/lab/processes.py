"""Child processes that do not outlive the lab."""

import ctypes
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

# Memory is cheaper than CPU here, until the API server holds 150,000 pods.
_GO = {"GOGC": "300", "GOMEMLIMIT": "12GiB"}
PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None

# Linux sends the death signal when the spawning *thread* ends, so spawn from one that lasts.
_spawner = ThreadPoolExecutor(1, thread_name_prefix="lab-spawner")


def _die_with_parent():
    if _prctl:
        _prctl(PR_SET_PDEATHSIG, int(signal.SIGKILL))


class Processes:
    def __init__(self, log_dir, cores=None):
        self.log_dir = log_dir
        self._env = _GO | ({"GOMAXPROCS": str(cores)} if cores else {})
        self.running = {}

    def start(self, name, command, **env):
        with (self.log_dir / f"{name}.log").open("ab") as log:
            self.running[name] = _spawner.submit(
                subprocess.Popen,
                [str(word) for word in command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=self._env | env,  # none of the user's settings
                start_new_session=True,  # Ctrl-C is for the lab, which then stops them in order
                preexec_fn=_die_with_parent,
            ).result()

    def check(self):
        for name, process in list(self.running.items()):
            if process.poll() is not None:
                log = (self.log_dir / f"{name}.log").read_text(errors="replace")
                raise RuntimeError(f"{name} exited with {process.returncode}:\n{log[-2000:]}")

    def stop(self, *names):
        for name in names:
            if process := self.running.pop(name, None):
                process.kill()
                process.wait()

    def stop_all(self):
        self.stop(*reversed(self.running))
