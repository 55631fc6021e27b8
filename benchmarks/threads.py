"""Times anysize and ONNX Runtime on the CPU, on 1 to 16 threads, as far as the machine has the cores."""

import argparse
import os
import re
from pathlib import Path
from statistics import median

from benchmarks.worker import Size, Worker
from tests.cuda.networks import CONVOLUTIONAL, EXPORTED, NETWORKS, path_of

RUNTIMES = ["anysize", "onnxruntime"]


def milliseconds(runtime: str, model: Path, threads: int, side: int) -> float:
    with Worker(runtime, model, threads) as worker:
        size: Size = {"input": ("float32", (1, 3, side, side))}
        # The first run warms up, and shows how many more fit into half a second.
        (first,) = worker.time(size).milliseconds
        return median(worker.time(size, runs=min(max(int(500 / first), 3), 20)).milliseconds)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.threads", description=__doc__)
    parser.add_argument("names", nargs="*", default=CONVOLUTIONAL, metavar="MODEL", help=", ".join(EXPORTED))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2, 4, 8, 16])
    parser.add_argument("--side", type=int, default=320, help="rounded up where a model needs a multiple")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(EXPORTED):
        parser.error(f"'{unknown.pop()}' is not one of {', '.join(EXPORTED)}")
    cores = len(os.sched_getaffinity(0))
    counts = [threads for threads in arguments.threads if threads <= cores]

    processor = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    print(f"{processor[1] if processor else 'A processor'}, {cores} cores; 1x3x{arguments.side}x{arguments.side}\n")
    print("| model | threads | anysize, ms | speed-up | ONNX Runtime, ms | speed-up | anysize / ONNX Runtime |")
    print("| --- " * 7 + "|", flush=True)
    for name in arguments.names:
        fewest, side = None, arguments.side + -arguments.side % NETWORKS[name].multiple
        for threads in counts:
            ours, theirs = (milliseconds(each, path_of(name), threads, side) for each in RUNTIMES)
            fewest = fewest or (ours, theirs)
            figures = [ours, fewest[0] / ours, theirs, fewest[1] / theirs, ours / theirs]
            print(f"| {name} | {threads} | {' | '.join(f'{figure:.2f}' for figure in figures)} |", flush=True)


if __name__ == "__main__":
    main()
