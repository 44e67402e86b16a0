"""Running the installed command as a user does."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"
EXAMPLES = ROOT / "examples"
BIN = Path(sys.executable).parent


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err

    @property
    def json(self):
        return json.loads(self.out)


class Running:
    def __init__(self, command, env, folder, stdin):
        self._files = [tempfile.NamedTemporaryFile() for _ in range(2)]  # noqa: SIM115
        self.process = subprocess.Popen(
            command, env=env, cwd=folder, stdin=subprocess.PIPE, stdout=self._files[0], stderr=self._files[1]
        )
        self.process.stdin.write(stdin)
        self.process.stdin.close()

    @property
    def err(self):
        return Path(self._files[1].name).read_text()

    def finish(self, code=0, timeout=100):
        try:
            self.process.wait(timeout)
        except subprocess.TimeoutExpired:
            self.process.kill()
            raise AssertionError(f"still running:\n{self.err}") from None
        result = Result(self.process.returncode, Path(self._files[0].name).read_text(), self.err)
        assert "Traceback" not in result.err, result.err
        assert code is None or result.code == code, f"exit {result.code}\n{result.text}"
        return result


class Cli:
    def __init__(self, folder, env):
        self.folder = folder
        self.env = os.environ | env
        self.env["PATH"] = f"{BIN}{os.pathsep}{self.env['PATH']}"
        self.started = []

    def start(self, *arguments, env=None, stdin=b"", program="gpunodes"):
        self.started.append(Running([program, *map(str, arguments)], self.env | (env or {}), self.folder, stdin))
        return self.started[-1]

    def __call__(self, *arguments, code=0, **options):
        return self.start(*arguments, **options).finish(code)

    def stop(self):
        for running in self.started:
            running.process.kill()
