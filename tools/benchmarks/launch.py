"""What a run costs before and besides any traffic."""

import time
from pathlib import Path

from . import Benchmark, Failed, background, number, output, seconds

IDLE_S = 2


def cpu_ns(pid: int) -> int:
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))


def idle_cpu_ms_per_s() -> float:
    """Of the server, whose child the command is, while that command sleeps."""
    with background("fauxband", "run", "--", "sh", "-c", "echo $PPID; exec sleep 60", capture=True) as process:
        line = process.stdout.readline() if process.stdout else ""
        if not line.strip().isdigit():
            raise Failed(line)
        time.sleep(0.2)
        before = cpu_ns(int(line))
        time.sleep(IDLE_S)
        return (cpu_ns(int(line)) - before) / 1e6 / IDLE_S


def small_write_ns(*prefix: str) -> float:
    """One read and one write of a byte, on descriptors that are not ours."""
    count = 500_000
    text = output(*prefix, "dd", "if=/dev/zero", "of=/dev/null", "bs=1", f"count={count}", env={"LC_ALL": "C"})
    return number(r"copied, (\S+) s", text) * 1e9 / count


BENCHMARKS = [
    Benchmark("run-true", "ms", lambda: 1e3 * seconds("fauxband", "run", "--", "true"), target=50, rounds=21),
    Benchmark("idle-cpu", "ms/s", idle_cpu_ms_per_s, target=0.01, rounds=1),
    Benchmark(
        "preload-overhead",
        "ns",
        lambda: small_write_ns("fauxband", "run", "--"),
        peer=small_write_ns,
        peer_name="dd outside a run",
        target=0.9,
    ),
]
