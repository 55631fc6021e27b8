"""Times tiled runs beside whole ones, for each pixel, and checks that they agree.

With --sides it instead takes TIFF files of those sides through the command, and gives its time and resident memory.
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tifffile
from numpy.typing import NDArray

import anysize
from benchmarks import BUILD, cases

MIB = 1 << 20


@dataclass(frozen=True)
class Row:
    limit: int
    side: int
    rounds: int
    whole_side: int | None = None  # where a whole run at `side` would take too long to repeat


ROWS = {
    "esrgan_compact": Row(64 * MIB, 700, 3),
    "skip_unet": Row(1024 * MIB, 4100, 2),
    "esrgan_23": Row(1024 * MIB, 800, 1, whole_side=300),
    "lraspp": Row(512 * MIB, 4300, 3),
    "nafnet": Row(256 * MIB, 2200, 3),
}


def picture(side: int) -> NDArray[np.float32]:
    return np.random.default_rng(0).random((1, 3, side, side), dtype=np.float32)


def microseconds_per_pixel(engine: anysize.Engine, x: NDArray[np.float32], out: NDArray[np.float32]) -> float:
    pixels: int = math.prod(x.shape[2:])
    start = time.perf_counter()
    engine.run(x, out={engine.outputs[0].name: out})
    return 1e6 * (time.perf_counter() - start) / pixels


def compare(name: str, path: Path, threads: int) -> str:
    row = ROWS[name]
    whole = anysize.load(path, threads=threads)
    tiled = anysize.load(path, threads=threads, tiled=True, memory_limit=row.limit)
    small, large = picture(row.whole_side or row.side), picture(row.side)
    # This also takes the whole run's first page faults out of its time.
    (want,) = whole.run(small).values()
    (shape,) = tiled.output_shapes(large.shape).values()
    got = np.ones([length or 0 for length in shape], np.float32)
    rounds = [
        (microseconds_per_pixel(whole, small, want), microseconds_per_pixel(tiled, large, got))
        for _ in range(row.rounds)
    ]
    if not row.whole_side and np.abs(got - want).max() > 1e-4 * np.abs(want).max():
        sys.exit(f"{name}: the tiled run differs from the whole one")
    at_once, in_tiles = np.min(rounds, axis=0)
    needed = whole.memory_needed(large.shape) / MIB
    cells = [f"{row.side}", f"{needed:.0f}", f"{row.limit // MIB}", f"{at_once:.3g}", f"{in_tiles:.3g}"]
    return f"| {' | '.join([name, *cells])} | {in_tiles / at_once:.2f} |"


def stream(path: Path, side: int, threads: int) -> str:
    tile = np.random.default_rng(0).integers(0, 256, (512, 512, 3), np.uint8)
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "slide.tif")
        tiles = (tile for _ in range((-(-side // 512)) ** 2))
        tifffile.imwrite(source, tiles, shape=(side, side, 3), dtype=np.uint8, tile=(512, 512), bigtiff=True)
        command = [str(BUILD / "bin/anysize"), "run", str(path), str(source), "-o", folder, "--tiled", "--tiff"]
        start = time.perf_counter()
        with subprocess.Popen([*command, "--no-npz", "--threads", str(threads)], stdout=subprocess.DEVNULL) as child:
            _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
    if status:
        sys.exit(f"the command failed at a side of {side}")
    return f"| {side} | {seconds:.1f} | {1e6 * seconds / side**2:.2f} | {usage.ru_maxrss / 1024:.0f} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tiling", description=__doc__)
    parser.add_argument("names", nargs="*", default=list(ROWS), metavar="MODEL", help=", ".join(ROWS))
    parser.add_argument("--sides", type=int, nargs="+")
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(ROWS):
        parser.error(f"'{unknown.pop()}' is not one of {', '.join(ROWS)}")

    heads = ["model", "side", "whole run needs, MiB", "limit, MiB", "whole, µs a pixel", "tiled", "ratio"]
    if arguments.sides:
        heads = ["side", "seconds", "µs a pixel", "resident, MiB"]
    print(f"| {' | '.join(heads)} |\n{'| --- ' * len(heads)}|")
    for case in filter(None, map(cases.find, arguments.names)):
        for side in arguments.sides or []:
            print(stream(case.path, side, arguments.threads), flush=True)
        if not arguments.sides:
            print(compare(case.name, case.path, arguments.threads), flush=True)


if __name__ == "__main__":
    main()
