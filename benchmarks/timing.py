"""What a whole program costs, from the start of Python to its exit."""

import os
import subprocess
import sys
import time
from typing import NamedTuple


class Cost(NamedTuple):
    """Wall time, CPU time and peak memory, with the program's standard output."""

    seconds: float
    cpu_seconds: float
    mebibytes: float
    printed: str

    def __str__(self) -> str:
        times = f"{self.seconds:.0f} s, {self.cpu_seconds:.0f} s of CPU"
        return f"{self.mebibytes:.0f} MiB at peak, {times}"


def python(*arguments: object, **variables: object) -> Cost:
    """Run this interpreter, with more environment `variables`."""
    command = [sys.executable, *map(str, arguments)]
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        printed = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"This failed: {' '.join(command)}")
    cpu_seconds = usage.ru_utime + usage.ru_stime
    return Cost(time.perf_counter() - start, cpu_seconds, usage.ru_maxrss / 1024, printed)


def command(*arguments: object, **variables: object) -> Cost:
    """Run `mmfauna`."""
    return python("-m", "mmfauna.cli", *arguments, **variables)
