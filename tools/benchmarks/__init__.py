"""The benchmarks of tools/bench.

Each module here that has a list BENCHMARKS is an area. A measure is a function that makes one run and returns
one number; the frame repeats and interleaves them, and compares their medians.
"""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]

Measure = Callable[[], float]
Word = str | int | Path


class Unavailable(Exception):
    """Something that a measure needs is not on this machine."""


class Failed(Exception):
    """A measure went wrong."""


@dataclass(frozen=True)
class Benchmark:
    name: str
    unit: str
    ours: Measure
    higher_is_better: bool = False
    peer: Measure | None = None
    peer_name: str = ""
    #: With a peer, how many times better ours must be. Without one, the worst figure that passes.
    target: float | None = None
    rounds: int = 5
    #: Runs only when it is asked for by name, or with --all.
    slow: bool = False


def need(*programs: str) -> None:
    for program in programs:
        if not shutil.which(program):
            raise Unavailable(f"{program} is not installed")


def stop_group(process: subprocess.Popen[str]) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


@contextlib.contextmanager
def background(
    *command: Word, env: Mapping[str, str] | None = None, cwd: Path | None = None, capture: bool = False
) -> Iterator[subprocess.Popen[str]]:
    """Starts a command, and ends it with its process group when the block does. `env` adds to ours."""
    need(str(command[0]))
    with subprocess.Popen(
        [str(word) for word in command],
        env={**os.environ, **(env or {})},
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE if capture else subprocess.DEVNULL,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            stop_group(process)


def output(*command: Word, env: Mapping[str, str] | None = None, cwd: Path | None = None, timeout_s: float = 300) -> str:
    """Both streams of a command that must succeed."""
    with background(*command, env=env, cwd=cwd, capture=True) as process:
        try:
            text = process.communicate(timeout=timeout_s)[0]
        except subprocess.TimeoutExpired:
            raise Failed(f"{command[0]} took more than {timeout_s:g} s") from None
    if process.returncode:
        raise Failed(f"status {process.returncode} from {' '.join(map(str, command))[:500]}:\n{text[-2000:]}")
    return text


def seconds(*command: Word, env: Mapping[str, str] | None = None, cwd: Path | None = None, timeout_s: float = 300) -> float:
    """The wall time of a command that must succeed."""
    start = time.perf_counter()
    output(*command, env=env, cwd=cwd, timeout_s=timeout_s)
    return time.perf_counter() - start


def timed(*command: Word, cwd: Path) -> tuple[str, float, float]:
    """Its output, its seconds and its peak memory in MB."""
    need("/usr/bin/time")
    start = time.perf_counter()
    text = output("/usr/bin/time", "-o", "peak", "-f", "%M", *command, cwd=cwd)
    return text, time.perf_counter() - start, int((cwd / "peak").read_text()) / 1e3


def number(pattern: str, text: str) -> float:
    """The first group of the pattern's last match."""
    matches = list(re.finditer(pattern, text, re.MULTILINE))
    if not matches:
        raise Failed(f"nothing matches {pattern!r} in:\n{text[-2000:]}")
    return float(matches[-1].group(1))


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def qperf(test: str, message_bytes: int) -> float:
    """Kernel TCP on loopback: tcp_lat in microseconds one way, or tcp_bw in GB/s."""
    port = free_port()
    with background("qperf", "--listen_port", port):
        text = output("qperf", "127.0.0.1", "--listen_port", port, "--unify_units", "-t", 1, "-m", message_bytes, test)
    return number(r"latency\s*=\s*(\d+) ns", text) / 1e3 if test == "tcp_lat" else number(r"bw\s*=\s*(\d+) bytes", text) / 1e9
