"""The express path under stock verbs programs, beside kernel TCP, UCX over TCP and Soft-RoCE."""

import functools
import tempfile
import time
from pathlib import Path

from . import SOURCE, Benchmark, Unavailable, Word, background, free_port, need, number, output, qperf

KIB, MIB = 1 << 10, 1 << 20
SOFT_ROCE_VM = SOURCE.parent / "shared" / "tools" / "soft-roce-vm"


def between_two_hosts(*command: Word) -> str:
    need(str(command[0]))
    return output("fauxband", "run", "--", *command, ":::", *command, "node0")


def perftest(program: str, size: int, iterations: int, *options: Word) -> list[float]:
    """The client's line of results."""
    text = between_two_hosts(program, "-F", "-s", size, "-n", iterations, *options)
    line = [line for line in text.splitlines() if line.split()[:2] == ["node1:", str(size)]][-1]
    return [float(word) for word in line.split()[1:]]


def latency_us(program: str) -> float:
    """The median. perftest gives half a round trip for a send or a write, and a whole one for a read."""
    return perftest(program, 8, 200_000)[4]


def bandwidth_gb_per_s(program: str, size: int) -> float:
    return perftest(program, size, 8 * KIB * MIB // size, "--report_gbits", "-N")[3] / 8


def million_sends_per_s() -> float:
    return perftest("ib_send_bw", 8, 3_000_000, "-N")[4]


def message_ns(operation: str, qps: int) -> float:
    text = output("fauxband", "run", "--topology", "star:1,adapters=2", "--", "many_qps", qps, operation)
    return number(r"^(\d+) ns", text)


def blocking_one_way_us() -> float:
    return number(r"([\d.]+) usec/iter", between_two_hosts("ibv_rc_pingpong", "-e", "-s", 8, "-n", 100_000)) / 2


def ucx_tcp_million_messages_per_s() -> float:
    port, env = free_port(), {"UCX_TLS": "tcp", "UCX_NET_DEVICES": "lo"}
    with background("ucx_perftest", "-p", port, env=env):
        time.sleep(0.5)
        text = output("ucx_perftest", "127.0.0.1", "-p", port, "-t", "tag_bw", "-s", 8, "-n", 200_000, "-f", env=env)
    return number(r"(\d+)\s*$", text) / 1e6


def in_soft_roce_vm(size: int, iterations: int, emulated: bool) -> float:
    """Microseconds a round trip, with both sides on the guest's one processor."""
    if not SOFT_ROCE_VM.exists():
        raise Unavailable("there is no Soft-RoCE guest to run in")
    pingpong = f"ibv_rc_pingpong -e -s {size} -n {iterations} -m 4096"
    if emulated:
        # The guest is so slow that a server needs more than the second that `run` gives it to listen.
        script = f"fauxband run -- {pingpong} ::: sh -c 'sleep 5; exec {pingpong} node0'"
    else:
        script = f"{pingpong} -g 1 & sleep 5; {pingpong} -g 1 127.0.0.1; wait"
    with tempfile.TemporaryDirectory() as folder:
        return number(r"([\d.]+) usec/iter", output(SOFT_ROCE_VM, "sh", "-c", script, cwd=Path(folder)))


def slowest_of_four_pairs_us() -> float:
    """Eight processes that poll, on two cores."""
    pingpong: list[Word] = ["ibv_rc_pingpong", "-s", 8, "-n", 100_000]
    commands: list[Word] = []
    for pair in range(4):
        commands += [*pingpong, ":::"]
    clients = " ".join(f"fauxband on node{4 + pair} {' '.join(map(str, pingpong))} node{pair} &" for pair in range(4))
    text = output("taskset", "-c", "0,1", "fauxband", "run", "--topology", "star:8", "--", *commands, "sh", "-c", f"{clients} wait")
    return max(number(r"([\d.]+) usec/iter", line) for line in text.splitlines() if "usec/iter" in line)


def against_tcp_latency(name: str, ours: functools.partial[float], target: float) -> Benchmark:
    return Benchmark(name, "us", ours, peer=lambda: qperf("tcp_lat", 8), peer_name="qperf tcp_lat", target=target)


def against_soft_roce(name: str, size: int, iterations: int, target: float) -> Benchmark:
    measure = functools.partial(in_soft_roce_vm, size, iterations)
    return Benchmark(
        name, "us", lambda: measure(True), peer=lambda: measure(False), peer_name="Soft-RoCE", target=target, rounds=3, slow=True
    )


BENCHMARKS = [
    against_tcp_latency("send-lat", functools.partial(latency_us, "ib_send_lat"), 10),
    against_tcp_latency("write-lat", functools.partial(latency_us, "ib_write_lat"), 5),
    against_tcp_latency("read-lat", functools.partial(latency_us, "ib_read_lat"), 5),
    against_tcp_latency("blocking-lat", functools.partial(blocking_one_way_us), 2),
    *(
        Benchmark(
            f"{operation}-bw-{label}",
            "GB/s",
            functools.partial(bandwidth_gb_per_s, f"ib_{operation}_bw", size),
            higher_is_better=True,
            peer=lambda: qperf("tcp_bw", 64 * KIB),
            peer_name="qperf tcp_bw",
            target=3,
        )
        for operation in ("write", "read", "send")
        for label, size in (("64k", 64 * KIB), ("1m", MIB))
    ),
    Benchmark(
        "send-rate",
        "M/s",
        million_sends_per_s,
        higher_is_better=True,
        peer=ucx_tcp_million_messages_per_s,
        peer_name="UCX tag_bw over TCP",
        target=15,
    ),
    *(
        Benchmark(
            f"{operation}-10000-qps",
            "ns",
            functools.partial(message_ns, operation, 10_000),
            peer=functools.partial(message_ns, operation, 10),
            peer_name="10 QPs",
            target=0.5,
            rounds=3,
        )
        for operation in ("write", "send")
    ),
    Benchmark("crowded-pingpong", "us", slowest_of_four_pairs_us, target=100, rounds=3),
    against_soft_roce("vm-pingpong-8", 8, 5000, 1),
    against_soft_roce("vm-pingpong-1m", MIB, 200, 5),
]
