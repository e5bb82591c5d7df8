"""GM, live, against kernel TCP on loopback; and the mapper."""

from . import Benchmark, number, output, qperf, seconds

MIB = 1 << 20


def allsize(length: int, count: int, *options: str) -> float:
    master = ["gm_allsize", "--remote-host=node0", f"--min-length={length}", f"--max-length={length}", f"--count={count}"]
    text = output("fauxband", "run", "--nic", "lanai9", "--", "gm_allsize", "--slave", ":::", *master, *options)
    return number(rf"^node1: +{length} (\S+)$", text)


def map_seconds(hosts: int) -> float:
    """From the start of the run until the last host has the map."""
    check = f"gm_board_info | grep -x '{hosts} hosts.'"
    return seconds("fauxband", "run", "--nic", "lanai9", "--topology", f"clos:{hosts}", "--", "sh", "-c", check)


BENCHMARKS = [
    Benchmark(
        "gm-latency",
        "us",
        lambda: allsize(8, 500_000),
        peer=lambda: qperf("tcp_lat", 8),
        peer_name="qperf tcp_lat",
        target=5,
    ),
    Benchmark(
        "gm-bandwidth",
        "GB/s",
        lambda: allsize(MIB, 10_000, "--bandwidth") / 1e3,
        higher_is_better=True,
        peer=lambda: qperf("tcp_bw", MIB),
        peer_name="qperf tcp_bw",
        target=2,
    ),
    Benchmark("gm-map-1024", "s", lambda: map_seconds(1024), target=5, rounds=3),
]
