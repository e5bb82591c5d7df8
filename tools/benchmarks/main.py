"""Finds, selects, runs and reports the benchmarks."""

from __future__ import annotations

import argparse
import fnmatch
import importlib
import os
import pkgutil
import shutil
import statistics
import sys
from pathlib import Path

from . import SOURCE, Benchmark, Failed, Unavailable

ROW = "{:<34} {:>16} {:>16} {:>8} {:>10}  {}"


def find_all() -> dict[str, Benchmark]:
    """By "area/name"."""
    found: dict[str, Benchmark] = {}
    for area in pkgutil.iter_modules([str(Path(__file__).parent)]):
        module = importlib.import_module(f"{__package__}.{area.name}")
        for benchmark in getattr(module, "BENCHMARKS", []):
            found[f"{area.name}/{benchmark.name}"] = benchmark
    return found


def matches(name: str, pattern: str) -> bool:
    return any(fnmatch.fnmatchcase(part, pattern) for part in (name, *name.split("/", 1)))


def sample(benchmark: Benchmark, rounds: int) -> tuple[list[float], list[float], str]:
    """Our figures, the peer's, and the peer's name or why it has none."""
    ours: list[float] = []
    theirs: list[float] = []
    peer, remark = benchmark.peer, benchmark.peer_name
    for _ in range(rounds):
        ours.append(benchmark.ours())
        try:
            if peer:
                theirs.append(peer())
        except Unavailable as reason:
            peer, remark = None, str(reason)
    return ours, theirs, remark


def figure(value: float, unit: str = "") -> str:
    return f"{value:,.0f} {unit}" if value >= 1000 else f"{value:.3g} {unit}"


def report(name: str, benchmark: Benchmark, rounds: int) -> bool:
    """Prints its row, and returns false if it misses its target."""
    ours, theirs, remark = sample(benchmark, rounds)
    mine, target = statistics.median(ours), benchmark.target
    peer_text = ratio_text = target_text = ""
    met = True
    if theirs:
        peers = statistics.median(theirs)
        better, worse = (mine, peers) if benchmark.higher_is_better else (peers, mine)
        ratio = better / worse if worse else float("inf")
        peer_text, ratio_text = figure(peers, benchmark.unit), f"{ratio:.2f}x"
        if target is not None:
            met, target_text = ratio >= target, f"{target:g}x"
    elif target is not None and not benchmark.peer:
        met = mine >= target if benchmark.higher_is_better else mine <= target
        target_text = figure(target, benchmark.unit)
    verdict = ("met  " if met else "MISS ") if target_text else ""
    print(ROW.format(name, figure(mine, benchmark.unit), peer_text, ratio_text, target_text, verdict + remark), flush=True)
    return met


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="tools/bench",
        description="Runs each benchmark in turn with its peer, and prints the medians and how many times better ours is.",
        epilog="The status is 1 if a target was missed, and 2 if a benchmark failed.",
    )
    parser.add_argument("patterns", nargs="*", metavar="NAME", help="an area, a benchmark, or a glob of either")
    parser.add_argument("--list", action="store_true", help="only list them")
    parser.add_argument("--all", action="store_true", help="include the slow ones")
    parser.add_argument("--rounds", type=int, help="runs of each side")
    parser.add_argument("--build", type=Path, default=SOURCE / "build", help="the build folder")
    arguments = parser.parse_args()
    if arguments.rounds is not None and arguments.rounds < 1:
        parser.error("--rounds must be at least 1")

    found = find_all()
    for pattern in arguments.patterns:
        if not any(matches(name, pattern) for name in found):
            parser.error(f"no benchmark matches '{pattern}'; see --list")
    chosen = {
        name: benchmark
        for name, benchmark in found.items()
        if any(matches(name, pattern) for pattern in arguments.patterns or ["*"])
        and (arguments.all or arguments.list or arguments.patterns or not benchmark.slow)
    }
    if arguments.list:
        print("\n".join(name + " (slow)" * benchmark.slow for name, benchmark in chosen.items()))
        return 0

    build = arguments.build.resolve()
    os.environ["PATH"] = f"{build}/bin:{build}/tests/bin:{os.environ['PATH']}:/usr/sbin"
    if not shutil.which("fauxband", path=build / "bin"):
        parser.error(f"{build} holds no build; run tools/demo first")

    status = 0
    print(ROW.format("benchmark", "ours", "peer", "ratio", "target", ""))
    for name, benchmark in chosen.items():
        try:
            status = max(status, int(not report(name, benchmark, arguments.rounds or benchmark.rounds)))
        except Unavailable as reason:
            print(f"{name:<34} skipped: {reason}", flush=True)
        except Failed as reason:
            print(f"{name:<34} FAILED: {reason}", file=sys.stderr, flush=True)
            status = 2
    return status
