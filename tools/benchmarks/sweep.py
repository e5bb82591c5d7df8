"""Every command and driver call that users wait on: on a large input, with a small one as its peer.

There are no targets. Look for a figure that is out of proportion to the work. All are slow benchmarks, which run by
name: `tools/bench sweep`, or `tools/bench 'sweep/mx-*'`.
"""

from __future__ import annotations

import collections
import functools
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from . import SOURCE, Benchmark, Unavailable, Word, number, output

PINGPONG = "ibv_rc_pingpong -n 100 ::: ibv_rc_pingpong -n 100 node0"
#: Any site's dump will do.
SITE = Path(os.environ.get("SITE_DUMP", SOURCE.parent / "shared" / "data" / "topologies" / "ndr-582.ibnetdiscover"))

#: Small and large, of about 10,000 hosts where the work allows.
FABRICS = {
    "fat-tree": ("fat-tree:16", "fat-tree:10000"),
    "torus": ("torus:2x2x4", "torus:11x11x11,hosts=8"),
    "dragonfly": ("dragonfly:3", "dragonfly:81,switches=16,hosts=8,global=5"),
    "site": ("star:4", str(SITE)),
}
#: For patterns in which each host talks to every other.
SMALLER_FABRICS = {
    "fat-tree": ("fat-tree:16", "fat-tree:300"),
    "torus": ("torus:2x2x4", "torus:6x7x7"),
    "dragonfly": ("dragonfly:3", "dragonfly:9,switches=8,hosts=4"),
    "site": FABRICS["site"],
}
MYRINETS = ("clos:16", "clos:1000")


def shell_ms(timed: str, topology: str, before: str = "", after: str = "", inside: str | None = None) -> float:
    """Of one line of shell, in which $T is the topology. With `inside`, in a run that has those options."""
    if topology == str(SITE) and not SITE.exists():
        raise Unavailable("set SITE_DUMP to a topology file")
    script = f"trap '{after}' EXIT; set -e; {before}\nTIMEFORMAT='took %3R'; time {{ {timed}; }} >/dev/null"
    run: list[Word] = [] if inside is None else ["fauxband", "run", "--topology", topology, *inside.split(), "--"]
    with tempfile.TemporaryDirectory() as folder:
        text = output(*run, "bash", "-c", script, env={"T": topology, "LC_ALL": "C"}, cwd=Path(folder))
    return 1e3 * number(r"^took (\S+)$", text)


def row(name: str, unit: str, measure: Callable[[str], float], inputs: tuple[str, str]) -> Benchmark:
    small, large = inputs
    names = f"{Path(large).name}, beside {small}"
    return Benchmark(name, unit, lambda: measure(large), peer=lambda: measure(small), peer_name=names, rounds=3, slow=True)


def command(name: str, timed: str, inputs: tuple[str, str], before: str = "", after: str = "", inside: str | None = None) -> Benchmark:
    return row(name, "ms", lambda topology: shell_ms(timed, topology, before, after, inside), inputs)


def on_each_fabric() -> Iterator[Benchmark]:
    for kind, inputs in FABRICS.items():
        for form in ("json", "ibnetdiscover", "ibdm", "dot", "svg"):
            yield command(f"topo-{form}-{kind}", f'fauxband topo "$T" --to {form}', inputs)
        for name, options in (("run", ""), ("run-roce", "--link-layer roce"), ("run-report", "--report page.html")):
            yield command(f"{name}-{kind}", f'fauxband run --topology "$T" {options} -- true', inputs)
        for pattern in ("permutation", "incast", "all-to-all", "ring-allreduce"):
            line = f'fauxband traffic --topology "$T" --pattern {pattern} --bytes 16K'
            yield command(f"{pattern}-{kind}", line, inputs if pattern in ("permutation", "incast") else SMALLER_FABRICS[kind])


def on_one_fabric() -> Iterator[Benchmark]:
    inputs = FABRICS["dragonfly"]
    up, down = 'fauxband up --name sweep$$ --topology "$T"', "fauxband down --name sweep$$"
    seeded = f'fauxband run --topology "$T" --seed 1 --replay-file replay -- {PINGPONG}'
    scenario = 'printf "version: 1\\ntopology: $T\\ncommands: [run: ibv_rc_pingpong, run: ibv_rc_pingpong node0]" >test.yaml'
    program = "bug-late-receive-fixed"

    yield command("up", up, inputs, after=down)
    yield command("down", down, inputs, before=up)
    for words in ("on node1 true", "ssh node1 true", "status", "top --count 1 --interval 1ms", "fault switch-down leaf1"):
        yield command(words.split()[0], f"fauxband {words}", inputs, inside="")
    largest = ("fat-tree:4527,radix=64", "fat-tree:45272,radix=64")
    yield command("permutation-largest", 'fauxband traffic --topology "$T" --pattern permutation --bytes 4K', largest)
    yield command("run-pcap", f'fauxband run --topology "$T" --pcap packets -- {PINGPONG}', inputs)
    yield command("run-seed", seeded, inputs)
    yield command("replay", "fauxband replay replay", inputs, before=seeded)
    yield command("explore", f'fauxband explore --topology "$T" --seeds 4 -- {program} ::: {program} node0', inputs)
    yield command("test", "fauxband test test.yaml", inputs, before=scenario)
    yield Benchmark("doctor", "ms", lambda: shell_ms("fauxband doctor", ""), rounds=3, slow=True)
    yield command("mkpmibconf", "mkpmibconf", inputs, inside="")
    yield command("ibcablecheck", "ibcablecheck plan", inputs, before='fauxband topo "$T" --to ibdm >plan', inside="")
    for utility in ("gm_board_info", "gm_counters", "mx_info", "mx_counters", "mx_hostname", "nd_install -l"):
        yield command(utility.split()[0], utility, MYRINETS, inside="--nic myri10g")


@functools.cache
def laps(driver: str, size: str, round_number: int) -> str:
    """What a program of tests/timing prints, which serves a round of each of its calls. `size` is "CALLS on HOSTS"."""
    count, _, hosts = size.split()
    last, myrinet = f"node{int(hosts) - 1}", f"--nic myri10g --topology clos:{hosts} --grace 0"
    line = {
        "gm": f"{myrinet} -- time_gm {count} {last}",
        "mx": f"{myrinet} -- @{last} mx_pingpong ::: @node0 time_mx {count} {last}",
        "nd": f"{myrinet} -- time_nd {count}",
        "pm": f"--topology fat-tree:{hosts} -- sh -c 'mkpmibconf >conf && time_pm {count} conf'",
        "mad": f"--topology fat-tree:{hosts} -- time_mad {count}",
        "multirail": f"--topology fat-tree:{hosts} -- time_multirail {count} 0 ::: time_multirail {count} 1",
    }[driver]
    with tempfile.TemporaryDirectory() as folder:
        return output("sh", "-c", f"fauxband run {line}", env={"MULTIRAIL_SIZE": "2", "MULTIRAIL_ROOT": "node0"}, cwd=Path(folder))


def call(driver: str, name: str) -> Benchmark:
    rounds: collections.Counter[str] = collections.Counter()

    def measure(size: str) -> float:
        rounds[size] += 1
        return number(rf"\b{name} +([\d.]+) us", laps(driver, size, rounds[size]))

    return row(f"{driver}-{name}", "us", measure, ("100 on 16", "10000 on 1000"))


CALLS = {
    "gm": "open connect find register deregister allocate free close",
    "mx": "open connect find send unexpected cancel close",
    "nd": "open connect register write deregister destroy close",
    "pm": "open connect register write deregister close",
    "mad": "open query close",
    "multirail": "open send register close",
}

BENCHMARKS = [*on_each_fabric(), *on_one_fabric(), *(call(driver, name) for driver, names in CALLS.items() for name in names.split())]
