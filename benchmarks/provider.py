"""Times models through the plugin, in the newest ONNX Runtime and in 1.24, beside anysize and ONNX Runtime alone.

Each has a process of its own. They take turns, and each size's best round counts. The plugin's answers are compared
with those of ONNX Runtime.
"""

import argparse
import contextlib
import statistics
import sys

from benchmarks import cases
from benchmarks.compare import first_fault
from benchmarks.worker import Size, Timing, Worker

PLUGINS = ["plugin", "plugin-1.24", "plugin-installed"]
RUNTIMES = ["anysize", "onnxruntime", *PLUGINS]


def measure(case: cases.Case, sizes: list[Size], threads: int, seconds: float) -> dict[str, list[list[Timing]]]:
    """By runtime and round. A quick model gets more rounds, as its ratios need."""
    rounds: dict[str, list[list[Timing]]] = {runtime: [] for runtime in RUNTIMES}
    with contextlib.ExitStack() as stack:
        workers = {runtime: stack.enter_context(Worker(runtime, case.path, threads)) for runtime in RUNTIMES}
        spent = 0.0
        while len(rounds["anysize"]) < 3 or (spent < seconds and len(rounds["anysize"]) < 30):
            first = len(rounds["anysize"]) % len(RUNTIMES)
            for runtime in RUNTIMES[first:] + RUNTIMES[:first]:
                rounds[runtime].append(timings := workers[runtime].time_each(sizes))
                spent += sum(timing.milliseconds[0] for timing in timings) / 1e3
    return rounds


def best_milliseconds(rounds: list[list[Timing]]) -> float:
    bests: list[float] = [min(timing.milliseconds[0] for timing in size) for size in zip(*rounds, strict=True)]
    return statistics.mean(bests)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.provider", description=__doc__)
    cases.add_arguments(parser, cases.SUITE)
    parser.add_argument("--sizes", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=8, help="of runs, for each model")
    arguments = parser.parse_args()

    print("| Model, ms | anysize | ONNX Runtime | plugin | plugin / anysize | the same in 1.24 | with `install` |")
    print("| --- " * 7 + "|")
    faults = []
    for case in cases.find_cases(arguments):
        sizes = cases.survey(case, arguments.sizes, arguments.threads).sizes
        rounds = measure(case, sizes, arguments.threads, arguments.seconds)
        for runtime in PLUGINS:
            # Rounding decides the order of a DETR's scores that nearly tie.
            if fault := first_fault(rounds[runtime][0], rounds["onnxruntime"][0], in_any_order="detr" in case.name):
                faults.append(f"{case.name}, {runtime}: {fault}")
        ms = [best_milliseconds(rounds[runtime]) for runtime in RUNTIMES]
        cells = [f"`{case.name}`", *(f"{each:.1f}" for each in ms[:3]), *(f"{each / ms[0]:.2f}" for each in ms[2:])]
        print(f"| {' | '.join(cells)} |", flush=True)
    print(*faults, sep="\n", end="\n" if faults else "", file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
