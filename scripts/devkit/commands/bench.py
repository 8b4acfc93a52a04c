"""Measures kappwrap beside the bare engines, helmfile and direct API calls, interleaved on one sandbox."""

import argparse
import tempfile
from pathlib import Path

from devkit.bench import lives, others
from devkit.bench.measure import Bench
from devkit.sandbox import Sandbox
from tests.support import ENGINES

OTHERS = {
    each.__name__: each for each in (others.overheads, others.verdict, others.stack, others.worker, others.scaling)
}


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser("scripts/bench", description=__doc__)
    parser.add_argument("--part", action="append", choices=["lives", *OTHERS], help="default: all")
    parser.add_argument("--size", action="append", type=int, help="objects in a life; default: 5, 100 and 1000")
    parser.add_argument("--engine", action="append", choices=list(ENGINES))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--limit", type=float, default=330, help="seconds after which a life is cut short")
    parser.add_argument("--alone", action="store_true", help="leave the bare engines out, to tune quickly")
    options = parser.parse_args(argv)
    with Sandbox.start() as sandbox, tempfile.TemporaryDirectory() as folder:
        bench = Bench(sandbox, Path(folder))
        for part in options.part or ["lives", *OTHERS]:
            if part in OTHERS:
                OTHERS[part](bench)
            else:
                sizes, engines = options.size or [5, 100, 1000], options.engine or list(ENGINES)
                lives.compare(bench, sizes, engines, options.repeats, options.limit, alone=options.alone)
    return 0
