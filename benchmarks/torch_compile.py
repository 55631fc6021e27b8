"""Times `torch.compile` at changing sizes, with anysize and with Inductor, beside eager PyTorch.

Prints the table of pytorch.md, which gives the method.
"""

import argparse
import itertools
import multiprocessing
import os
import random
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import torch

from models import today, zoo

WAYS = {"eager": "eager PyTorch", "inductor": "Inductor", "anysize": "anysize"}

STEP = 32


class Result(NamedTuple):
    first: float  # seconds, as are the others
    later: list[float | None]  # at multiples of STEP
    arbitrary: list[float | None]


def timed(run: Callable[[torch.Tensor], Any], picture: torch.Tensor) -> float | None:
    """None if the picture's size would be compiled again."""
    with torch.compiler.set_stance("fail_on_recompile"):
        start = time.perf_counter()
        try:
            run(picture)
        except RuntimeError as error:
            if "fail_on_recompile" not in str(error):
                raise
            return None
        return time.perf_counter() - start


def measure(name: str, way: str, count: int, threads: int) -> Result:
    torch.set_num_threads(threads)
    low, high = zoo.ZOO[name].sides if name in zoo.ZOO else today.TODAY[name].sides[:2]
    module = zoo.load(name) if name in zoo.ZOO else today.load(name)
    draw = random.Random(0)
    sizes = draw.sample(list(itertools.permutations(range(low, high + 1, STEP), 2)), count + 1)
    sizes += [(draw.randint(low, high), draw.randint(low, high)) for _ in range(count)]
    example, *pictures = (torch.rand(1, 3, *size) for size in sizes)
    options: Any = {"threads": threads, "progress": False} if way == "anysize" else None
    # Or PyTorch would be timed under anysize's name. A filter by class would import anysize before the clock starts.
    warnings.filterwarnings("error", module=r"anysize\.torch\._backend")
    with tempfile.TemporaryDirectory() as cache, torch.no_grad():
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = cache
        start = time.perf_counter()
        run = module if way == "eager" else torch.compile(module, backend=way, dynamic=True, options=options)
        run(example)
        first = time.perf_counter() - start
        times = [timed(run, picture) for picture in pictures]
        last = [example, *itertools.compress(pictures, times)][-1]
        torch.testing.assert_close(run(last), module(last), rtol=1e-2, atol=1e-3)
    return Result(first, times[:count], times[count:])


def rows(name: str, results: dict[str, Result]) -> Iterator[str]:
    """The means are over the same sizes for every way: those that none would compile again."""
    common = [times for times in zip(*(result.later for result in results.values()), strict=True) if all(times)]
    for column, (way, result) in enumerate(results.items()):
        steady = f"{statistics.fmean(times[column] for times in common) * 1e3:.0f}" if common else "no size in common"
        again = [f"{times.count(None)} of {len(times)}" for times in (result.later, result.arbitrary)]
        yield f"| `{name}` | {WAYS[way]} | {result.first:.1f} | {steady} | {again[0]} | {again[1]} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["resnet50", "craft", "segformer_b0"])
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS))
    parser.add_argument("--sizes", type=int, default=8)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    print("| Model | Way | First result, s | At a new size, ms | Compiled again: multiples of 32 | Any size |")
    print("| --- " * 6 + "|")
    for name in arguments.models:
        results = {}
        for way in arguments.ways:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                results[way] = process.submit(measure, name, way, arguments.sizes, arguments.threads).result()
        print(*rows(name, results), sep="\n", flush=True)


if __name__ == "__main__":
    main()
