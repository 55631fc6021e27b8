"""How anysize scales: with threads, with ten times the pixels, and over a thousand different sizes.

The models must take one float32 picture, [1, 3, H, W].
"""

import argparse
import random
from statistics import median

from benchmarks import cases
from benchmarks.cases import Case
from benchmarks.worker import Size, Worker

# Multiples of 32, which nearly every model takes.
SMALL, TEN_TIMES = (256, 320), (640, 1280)


def picture(name: str, sides: tuple[int, int]) -> Size:
    return {name: ("float32", (1, 3, *sides))}


def alternate(turns: list[tuple[Worker, Size]], rounds: int) -> list[float]:
    """Each turn's median milliseconds. The first run of a turn only warms up."""
    times = [[worker.time(size, runs=2).milliseconds[-1] for worker, size in turns] for _ in range(rounds)]
    return [median(column) for column in zip(*times, strict=True)]


def with_threads(case: Case, name: str, arguments: argparse.Namespace) -> str:
    size = picture(name, (384, 384))
    with Worker("anysize", case.path, 1) as one, Worker("anysize", case.path, arguments.threads) as many:
        alone, together = alternate([(one, size), (many, size)], arguments.rounds)
    return f"{alone:.1f} ms on 1, {together:.1f} ms on {arguments.threads}: {alone / together:.2f} times the speed"


def with_pixels(case: Case, name: str, arguments: argparse.Namespace) -> str:
    with Worker("anysize", case.path, arguments.threads) as worker:
        loaded = worker.mebibytes(peak=False)
        working = []
        for sides in (SMALL, TEN_TIMES):
            worker.time(picture(name, sides))
            working.append(worker.mebibytes(peak=False) - loaded)
        small, large = alternate([(worker, picture(name, sides)) for sides in (SMALL, TEN_TIMES)], arguments.rounds)
    return (
        f"ten times as many take {large / small:.1f} times the time ({small:.1f} to {large:.1f} ms) "
        f"and {working[1] / working[0]:.1f} times the working memory ({working[0]:.0f} to {working[1]:.0f} MiB)"
    )


def with_sizes(case: Case, name: str, arguments: argparse.Namespace) -> str:
    """Small sizes keep this quick; what a runtime keeps for each size does not depend on their area."""
    step = (case.sides or "").partition(":")[2]
    lengths = range(64, 64 + 32 * int(step), int(step)) if step else range(64, 192)
    every = [(height, width) for height in lengths for width in lengths]
    sizes = [picture(name, sides) for sides in random.Random(0).sample(every, min(arguments.sizes, len(every)))]
    with Worker("anysize", case.path, arguments.threads) as worker:
        worker.time(picture(name, every[-1]))
        resident = []
        for count, size in enumerate(sizes, 1):
            worker.time(size)
            if count % max(1, len(sizes) // 5) == 0:
                resident.append(f"{worker.mebibytes(peak=False):.1f} MiB after {count}")
    return ", ".join(resident)


def main() -> None:
    measures = {"threads": with_threads, "pixels": with_pixels, "sizes": with_sizes}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__)
    cases.add_arguments(parser, ["craft", "lraspp", "mobilenet_v2"])
    parser.add_argument("--only", nargs="+", choices=measures, default=list(measures))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--sizes", type=int, default=1000, help="how many sizes to watch memory over")
    arguments = parser.parse_args()

    for case in cases.find_cases(arguments):
        print(case.name)
        (name,) = cases.survey(case, 1, arguments.threads).sizes[0]
        for label in arguments.only:
            print(f"  {label}: {measures[label](case, name, arguments)}", flush=True)


if __name__ == "__main__":
    main()
