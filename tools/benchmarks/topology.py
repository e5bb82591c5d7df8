"""Loading a large topology file, beside ibsim."""

import contextlib
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from . import Benchmark, Failed, background, need, output, seconds


@contextlib.contextmanager
def large_dump() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "fat-tree.ibnetdiscover")
        path.write_text(output("fauxband", "topo", "fat-tree:11664", "--rate", "4xQDR", "--to", "ibnetdiscover"))
        yield path


def our_load_s() -> float:
    with large_dump() as path:
        return seconds("fauxband", "topo", path)


def ibsim_load_s() -> float:
    need("ibsim")
    with large_dump() as path:
        start = time.perf_counter()
        command = ("stdbuf", "-oL", "ibsim", "-s", "-n", "-N", "14000", "-S", "1700", "-P", "90000")
        with background(*command, path, env={"IBSIM_SOCKNAME": f"bench{os.getpid()}"}, capture=True) as process:
            if not any("simulator ready" in line for line in process.stdout or ()):
                raise Failed("ibsim did not load the file")
            return time.perf_counter() - start


BENCHMARKS = [Benchmark("topo-read-11664", "s", our_load_s, peer=ibsim_load_s, peer_name="ibsim", target=20, rounds=3)]
