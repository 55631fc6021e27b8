"""Times `torch.compile` at changing sizes, with anysize and with Inductor, beside eager PyTorch.

Each way has a new process and an empty cache. The first result counts from the call of `torch.compile`. The steady time
is the mean over sizes that were not seen before, any compiling for them included. Prints the table of pytorch.md.
"""

import argparse
import multiprocessing
import os
import random
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import torch

from models import today, zoo

WAYS = {"eager": "eager PyTorch", "inductor": "Inductor", "anysize": "anysize"}


def measure(name: str, way: str, count: int, threads: int) -> tuple[float, float]:
    """Seconds to the first result, and milliseconds for each later one."""
    torch.set_num_threads(threads)
    low, high, step = (*zoo.ZOO[name].sides, 1) if name in zoo.ZOO else today.TODAY[name].sides
    module = zoo.load(name) if name in zoo.ZOO else today.load(name)
    sides = range(low, high + 1, step)
    sizes = random.Random(0).sample([(height, width) for height in sides for width in sides], count + 1)
    pictures = [torch.rand(1, 3, *size) for size in sizes]
    options: Any = None
    if way == "anysize":
        from anysize.torch import FallbackWarning

        warnings.simplefilter("error", FallbackWarning)  # or PyTorch would be timed under anysize's name
        options = {"threads": threads, "progress": False}
    with tempfile.TemporaryDirectory() as cache, torch.no_grad():
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = cache
        times = [time.perf_counter()]
        run = module if way == "eager" else torch.compile(module, backend=way, dynamic=True, options=options)
        for picture in pictures:
            result = run(picture)
            times.append(time.perf_counter())
        torch.testing.assert_close(result, module(pictures[-1]), rtol=1e-2, atol=1e-3)
    return times[1] - times[0], (times[-1] - times[1]) / count * 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["resnet50", "craft", "segformer_b0"])
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS))
    parser.add_argument("--sizes", type=int, default=12)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    print("| Model | Way | First result, s | At a new size, ms |\n| --- | --- | --- | --- |")
    for name in arguments.models:
        for way in arguments.ways:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                first, steady = process.submit(measure, name, way, arguments.sizes, arguments.threads).result()
            print(f"| `{name}` | {WAYS[way]} | {first:.1f} | {steady:.0f} |", flush=True)


if __name__ == "__main__":
    main()
