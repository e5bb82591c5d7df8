"""What repeatability costs, and how a search uses the processors."""

import os

from . import Benchmark, seconds

PINGPONG = ("--", "ibv_rc_pingpong", ":::", "ibv_rc_pingpong", "node0")
PROCESSORS = len(os.sched_getaffinity(0))


def pingpong_ms(*options: str) -> float:
    return 1e3 * seconds("fauxband", "run", *options, *PINGPONG)


def seeds_per_s(jobs: int) -> float:
    seeds, program = 50 * jobs, "bug-late-receive-fixed"
    return seeds / seconds("fauxband", "explore", "--seeds", seeds, "--jobs", jobs, "--", program, ":::", program, "node0")


def retry_timeout_ms() -> float:
    """A QP that gives up after eight tries of 4.3 s, while its program polls."""
    script = 'ib_read_lat -u 20 "$@" 2>&1 | grep -q "status 12"'
    fault = "link-down node1/P1 after 10 packets"
    commands = ("ib_read_lat", "-u", "20", ":::", "sh", "-c", script, "sh", "node0")
    server_may_fail = ("sh", "-c", '"$@" || true', "sh")
    return 1e3 * seconds("fauxband", "run", "--seed", 1, "--fault", fault, "--", *server_may_fail, *commands)


BENCHMARKS = [
    Benchmark(
        "seeded-pingpong",
        "ms",
        lambda: pingpong_ms("--seed", "1"),
        peer=pingpong_ms,
        peer_name="the live run",
        target=1 / 3,
        rounds=21,
    ),
    Benchmark("seeded-retry-timeout", "ms", retry_timeout_ms, target=1000),
    Benchmark(
        "explore-scaling",
        "seeds/s",
        lambda: seeds_per_s(PROCESSORS),
        higher_is_better=True,
        peer=lambda: seeds_per_s(1),
        peer_name="one processor",
        target=0.75 * PROCESSORS,
        rounds=3,
    ),
]
