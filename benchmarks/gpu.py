"""Times anysize on a GPU beside PyTorch: float16, batch 1, with the input already on the card.

PyTorch runs eagerly, with batch norm folded and cuDNN's benchmark mode off. It takes and gives float16, channels last,
while anysize converts from and to float32 planes. A time is the mean over sizes, from the call to the end of its work
on the card. Only ratios within one run mean much.
"""

import argparse
import functools
import importlib
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.fx.experimental.optimization import fuse
from torch.utils.dlpack import from_dlpack

import anysize
from benchmarks import BUILD, ROOT

MODELS = ["mobilenet_v2", "resnet50", "lraspp", "skip_unet", "craft"]
COLUMNS = ["anysize, new", "anysize, repeated", "graph replay", "PyTorch, new", "PyTorch, new, no cuDNN"]


def milliseconds(call: Callable[[], object]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    call()
    torch.cuda.synchronize()
    return 1e3 * (time.perf_counter() - start)


def when_warm(call: Callable[[], object]) -> float:
    return statistics.median([milliseconds(call) for _ in range(15)][5:])


def as_graph(call: Callable[[], object]) -> Callable[[], object]:
    side = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        call()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        call()
    return graph.replay


def folded(module: torch.nn.Module) -> torch.nn.Module:
    try:
        return fuse(module)
    except (torch.fx.proxy.TraceError, TypeError, RuntimeError):
        # A forward that computes with sizes cannot be traced, but its parts can.
        for name, child in module.named_children():
            is_called = not isinstance(child, torch.nn.ModuleList | torch.nn.ModuleDict)
            if is_called and any(isinstance(part, torch.nn.BatchNorm2d) for part in child.modules()):
                setattr(module, name, folded(child))
        return module


def measure(name: str, zoo: Any, folder: Path, count: int) -> list[float]:
    path = folder / f"{name}.onnx"
    if not path.exists():
        subprocess.run([sys.executable, ROOT / "models/zoo.py", folder, name], check=True)
    engine = anysize.load(path, "cuda", precision="fp16")
    if engine.fallbacks:
        print(f"{name}: these nodes fall back: {engine.fallbacks}", file=sys.stderr)
    module: Any = folded(zoo.load(name).eval()).cuda().half()
    module = module.to(memory_format=torch.channels_last)

    def calls(height: int, width: int) -> tuple[Callable[[], Any], Callable[[], Any]]:
        x = torch.rand(1, 3, height, width, device="cuda")
        theirs = x.half().contiguous(memory_format=torch.channels_last)
        return functools.partial(engine.run, x), functools.partial(module, theirs)

    def in_pytorch(call: Callable[[], object], cudnn: bool) -> float:
        with torch.backends.cudnn.flags(enabled=cudnn):
            return milliseconds(call)

    low, high = zoo.ZOO[name].sides
    ours, theirs = calls(high, high)
    for cudnn in (True, False):
        in_pytorch(theirs, cudnn)
    got, want = from_dlpack(next(iter(ours().values()))), theirs()
    want = (want[0] if isinstance(want, tuple) else want).float()
    print(f"{name}: the first outputs differ by {(got - want).norm() / want.norm():.1e}", file=sys.stderr)

    rows = []
    sides = random.Random(0).sample(range(low, high), 2 * count)
    for height, width in zip(sides[::2], sides[1::2], strict=True):
        ours, theirs = calls(height, width)
        new, repeated = milliseconds(ours), when_warm(ours)
        eager = [in_pytorch(theirs, cudnn) for cudnn in (True, False)]
        rows.append([new, repeated, when_warm(as_graph(theirs)), *eager])
    return [statistics.fmean(column) for column in zip(*rows, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("names", nargs="*", default=MODELS, metavar="MODEL", help="names in the zoo")
    parser.add_argument("--models", type=Path, default=BUILD / "models", help="where exports are kept")
    parser.add_argument("--sizes", type=int, default=10, help="how many sizes to time")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("this benchmark needs a GPU")
    arguments.models.mkdir(parents=True, exist_ok=True)
    sys.path.insert(0, str(ROOT / "models"))
    zoo = importlib.import_module("zoo")

    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}; milliseconds\n")
    print(f"| model | {' | '.join(COLUMNS)} | new / replay | repeated / replay |")
    print("| --- " * (len(COLUMNS) + 3) + "|")
    for name in arguments.names:
        with torch.no_grad():
            times = measure(name, zoo, arguments.models, arguments.sizes)
        figures = [*times, times[0] / times[2], times[1] / times[2]]
        print(f"| {name} | {' | '.join(f'{figure:.2f}' for figure in figures)} |", flush=True)


if __name__ == "__main__":
    main()
