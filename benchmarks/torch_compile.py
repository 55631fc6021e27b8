"""Times `torch.compile` at changing sizes, with anysize and with Inductor, beside eager PyTorch.

Each way has a new process and an empty cache. The first result counts from the call of `torch.compile`. The steady time
is the mean over new sizes that differ from the first by multiples of 32, which spares Inductor from compiling again.
Sizes of any kind are then offered, to count those that would be compiled again. Prints the table of pytorch.md.
"""

import argparse
import itertools
import multiprocessing
import os
import random
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import torch

from models import today, zoo

WAYS = {"eager": "eager PyTorch", "inductor": "Inductor", "anysize": "anysize"}

STEP = 32


def needs_compiling(run: Callable[[torch.Tensor], Any], picture: torch.Tensor) -> bool:
    with torch.compiler.set_stance("fail_on_recompile"):
        try:
            run(picture)
        except RuntimeError as error:
            if "fail_on_recompile" not in str(error):
                raise
            return True
    return False


def measure(name: str, way: str, count: int, threads: int) -> tuple[float, float, int]:
    """Seconds to the first result, milliseconds for each later one, and the sizes that would be compiled again."""
    torch.set_num_threads(threads)
    low, high = zoo.ZOO[name].sides if name in zoo.ZOO else today.TODAY[name].sides[:2]
    module = zoo.load(name) if name in zoo.ZOO else today.load(name)
    draw = random.Random(0)
    sizes = draw.sample(list(itertools.permutations(range(low, high + 1, STEP), 2)), count + 1)
    pictures = [torch.rand(1, 3, *size) for size in sizes]
    options: Any = {"threads": threads, "progress": False} if way == "anysize" else None
    # Or PyTorch would be timed under anysize's name. A filter by class would import anysize before the clock starts.
    warnings.filterwarnings("error", module=r"anysize\.torch\._backend")
    with tempfile.TemporaryDirectory() as cache, torch.no_grad():
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = cache
        times = [time.perf_counter()]
        run = module if way == "eager" else torch.compile(module, backend=way, dynamic=True, options=options)
        for picture in pictures:
            result = run(picture)
            times.append(time.perf_counter())
        torch.testing.assert_close(result, module(pictures[-1]), rtol=1e-2, atol=1e-3)
        others = (torch.rand(1, 3, draw.randint(low, high), draw.randint(low, high)) for _ in range(count))
        again = 0 if way == "eager" else sum(needs_compiling(run, picture) for picture in others)
    return times[1] - times[0], (times[-1] - times[1]) / count * 1e3, again


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["resnet50", "craft", "segformer_b0"])
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS))
    parser.add_argument("--sizes", type=int, default=12)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    print("| Model | Way | First result, s | At a new size, ms | Arbitrary sizes that compile again |")
    print("| --- " * 5 + "|")
    for name in arguments.models:
        for way in arguments.ways:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                first, steady, again = process.submit(measure, name, way, arguments.sizes, arguments.threads).result()
            print(f"| `{name}` | {WAYS[way]} | {first:.1f} | {steady:.0f} | {again} of {arguments.sizes} |", flush=True)


if __name__ == "__main__":
    main()
