"""The timed fabric beside htsim, and what faults cost a live QP.

For the comparison with htsim, set HTSIM_ROCE to the path of its htsim_roce program.
"""

import json
import os
import random
import tempfile
from pathlib import Path

from . import SOURCE, Benchmark, Failed, Word, need, number, output, qperf, timed

HOSTS, FLOW_BYTES = 1024, 2 << 20
SHARED_PERMUTATION = SOURCE.parent / "shared" / "data" / "permutation-1024.txt"
HTSIM = os.environ.get("HTSIM_ROCE")


def permutation() -> list[tuple[int, int]]:
    if SHARED_PERMUTATION.exists():
        hosts = [int(word.removeprefix("node")) for word in SHARED_PERMUTATION.read_text().split()]
        return list(zip(hosts[::2], hosts[1::2]))
    order = random.Random(1).sample(range(HOSTS), HOSTS)
    return list(zip(order, order[1:] + order[:1]))


def traffic(topology: str, flows: list[tuple[int, int]] | None) -> tuple[float, float, int]:
    """Seconds, MB and packet hops. With no flows given, it is a built-in permutation."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "flows").write_text("".join(f"node{a} node{b}\n" for a, b in flows or []))
        pattern = "flows" if flows else "permutation"
        text, seconds, megabytes = timed(
            "fauxband", "traffic", "--json", "--topology", topology, "--pattern", pattern, "--bytes", FLOW_BYTES, cwd=folder
        )
    return seconds, megabytes, int(json.loads(text)["packet_hops"])


def small_fabric() -> tuple[float, float, int]:
    return traffic(f"fat-tree:{HOSTS},radix=16", permutation())


def ns_per_hop(result: tuple[float, float, int]) -> float:
    return 1e9 * result[0] / result[2]


def htsim() -> tuple[float, float]:
    """Seconds and MB, for the same flows on its lossless RoCE model."""
    lines = [f"{a}->{b} id {i + 1} start 0 size {FLOW_BYTES}\n" for i, (a, b) in enumerate(permutation())]
    options = f"-nodes {HOSTS} -tm flows -strat ecmp_host -paths 1 -mtu 4096 -linkspeed 100000 -end 5000"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "flows").write_text(f"Nodes {HOSTS}\nConnections {HOSTS}\n" + "".join(lines))
        text, seconds, megabytes = timed(os.path.abspath(HTSIM or ""), *options.split(), cwd=folder)
    if text.count(" finished at ") != HOSTS:
        raise Failed(f"htsim finished {text.count(' finished at ')} of {HOSTS} flows")
    return seconds, megabytes


def write_gb_per_s(iterations: int, *faults: str, beside: str = ":") -> float:
    """With a retry timeout of 1 ms. `beside` is a line of shell that the server's host runs first."""
    need("ib_write_bw")
    program = f"ib_write_bw -F -N -u 8 -n {iterations} --report_gbits"
    options = [word for fault in faults for word in ("--fault", fault)]
    text = output("fauxband", "run", *options, "--", *program.split(), ":::", "sh", "-c", f"{beside}; {program} node0")
    return number(r"^node1:\s+65536\s+\S+\s+\S+\s+(\S+)", text) / 8


BENCHMARKS = [
    *(
        [
            Benchmark("traffic-1024", "s", lambda: small_fabric()[0], peer=lambda: htsim()[0], peer_name="htsim", target=10, rounds=3),
            Benchmark(
                "traffic-1024-memory", "MB", lambda: small_fabric()[1], peer=lambda: htsim()[1], peer_name="htsim", target=1, rounds=1
            ),
        ]
        if HTSIM
        else []
    ),
    Benchmark("traffic-1024-hops", "M hops/s", lambda: 1e3 / ns_per_hop(small_fabric()), higher_is_better=True),
    Benchmark(
        "traffic-11664-hop",
        "ns",
        lambda: ns_per_hop(traffic("fat-tree:11664", None)),
        peer=lambda: ns_per_hop(small_fabric()),
        peer_name="1,024 hosts",
        target=0.5,
        rounds=3,
    ),
    Benchmark(
        "write-bw-lossy",
        "GB/s",
        lambda: write_gb_per_s(50_000, "drop 0.1% on node0/P1"),
        higher_is_better=True,
        peer=lambda: qperf("tcp_bw", 65536),
        peer_name="qperf tcp_bw",
        target=0.5,
    ),
    Benchmark(
        "write-bw-fault-elsewhere",
        "GB/s",
        lambda: write_gb_per_s(
            150_000,
            "drop 0.1% on node2/P1",
            "flap node3/P1 every 100ms",
            beside="fauxband on node2 smpquery nodedesc 1",  # A fault that no packet meets would fail the run.
        ),
        higher_is_better=True,
        peer=lambda: write_gb_per_s(150_000),
        peer_name="no fault",
        target=0.95,
    ),
]
