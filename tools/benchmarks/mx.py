"""MX beside kernel TCP, and Network Direct beside MX."""

from __future__ import annotations

from . import Benchmark, Word, number, output, qperf

MEBIBYTE = 1 << 20
ZERO_COPY_BYTES = 128 << 10


def pair(server: list[Word], client: list[Word], length: int, nic: str) -> str:
    rounds = min(200_000, 1000 * MEBIBYTE // length)
    return output("fauxband", "run", "--nic", nic, "--", *server, ":::", *client, "-S", length, "-E", length, "-N", rounds)


def mx_us(length: int, nic: str = "myri10g") -> float:
    return number(rf" {length} +([\d.]+) ", pair(["mx_pingpong"], ["mx_pingpong", "-d", "node0:0"], length, nic))


def nd_us(length: int, operation: str = "send") -> float:
    text = pair(["nd_pingpong", "-s"], ["nd_pingpong", "-c", "node0", "-o", operation], length, "myri10g")
    return number(rf" {length} +([\d.]+) ", text)


def gb_per_s(length: int, latency_us: float) -> float:
    return length / latency_us / 1e3


def matching_ns(posted: int) -> float:
    return number(r"([\d.]+) ns", output("fauxband", "run", "--nic", "myri10g", "--", "mx_match_time", posted))


def blocked_cpu_percent() -> float:
    """Over the 100 ms that nd_settings stays blocked."""
    return number(r"idle_cpu_us=(\d+)", output("fauxband", "run", "--nic", "myri10g", "--", "nd_settings")) / 1e3


def mx_benchmarks(name: str, nic: str) -> list[Benchmark]:
    return [
        Benchmark(
            f"{name}-latency", "us", lambda: mx_us(8, nic), peer=lambda: qperf("tcp_lat", 8), peer_name="qperf tcp_lat", target=5
        ),
        Benchmark(
            f"{name}-bandwidth",
            "GB/s",
            lambda: gb_per_s(MEBIBYTE, mx_us(MEBIBYTE, nic)),
            higher_is_better=True,
            peer=lambda: qperf("tcp_bw", MEBIBYTE),
            peer_name="qperf tcp_bw",
            target=2,
        ),
    ]


def nd_bandwidth(operation: str, length: int) -> Benchmark:
    return Benchmark(
        f"nd-{operation}-{length >> 10}k",
        "GB/s",
        lambda: gb_per_s(length, nd_us(length, operation)),
        higher_is_better=True,
        peer=lambda: gb_per_s(length, mx_us(length)),
        peer_name="mx_pingpong",
        target=0.9,
    )


BENCHMARKS = [
    *mx_benchmarks("mxom", "myri10g"),
    *mx_benchmarks("mxoe", "myri10g-eth"),
    Benchmark("matching-10000", "ns", lambda: matching_ns(10_000), peer=lambda: matching_ns(10), peer_name="10 receives", target=0.8),
    Benchmark("nd-latency", "us", lambda: nd_us(8), peer=lambda: mx_us(8), peer_name="mx_pingpong", target=1 / 1.3),
    nd_bandwidth("send", ZERO_COPY_BYTES),
    *(nd_bandwidth(operation, MEBIBYTE) for operation in ("send", "write", "read")),
    Benchmark("nd-blocked-cpu", "%", blocked_cpu_percent, target=1),
]
