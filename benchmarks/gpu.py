"""Times anysize on a GPU beside PyTorch, with the input already on the card.

PyTorch takes and gives channels-last tensors of the type in which it computes, while anysize converts from and to
float32 planes. A time is the mean over sizes, from the call to the end of its work on the card, in milliseconds. Only
ratios within one run mean much.
"""

import argparse
import functools
import importlib
import os
import random
import statistics
import subprocess
import sys
import time
import traceback
from collections.abc import Callable
from typing import Any, TypeAlias
from unittest import mock

import torch
from torch import Tensor, nn
from torch.utils.dlpack import from_dlpack

import anysize
from benchmarks import BUILD, ROOT
from benchmarks.gpu_baseline import as_deployed, forms_of
from tests.cuda.driver import used_memory
from tests.cuda.networks import CONVOLUTIONAL, EXPORTED, NETWORKS, path_of

DEVICE = "cuda"
Call: TypeAlias = Callable[[], object]
Row: TypeAlias = dict[str, str]


def milliseconds(call: Call) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    call()
    torch.cuda.synchronize()
    return 1e3 * (time.perf_counter() - start)


def as_graph(call: Call) -> Call:
    # cuDNN searches in the first call, and cannot while it is captured.
    call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        call()
    return graph.replay


class Contest:
    """One network in both runtimes, and inputs of sizes that neither has seen."""

    def __init__(self, name: str, arguments: argparse.Namespace) -> None:
        self.name, self.arguments = name, arguments
        self.dtype = torch.float16 if arguments.precision == "fp16" else torch.float32
        if name in CONVOLUTIONAL:
            zoo = importlib.import_module("zoo")
            forms, (low, high) = forms_of(zoo.load(name)), zoo.ZOO[name].sides
        else:
            today = importlib.import_module("today")
            forms, (low, high, _) = {"unfused": as_deployed(today.load(name))}, today.TODAY[name].sides
        self.forms = {form: self._on_the_card(network) for form, network in forms.items()}

        low, high = arguments.sides or (low, high)
        step = NETWORKS[name].multiple
        lengths = [side for side in range(low, high + 1) if side % step == 0]
        while len(lengths) ** 2 <= arguments.sizes:
            lengths.append(lengths[-1] + step)
        *sizes, largest = [(height, width) for height in lengths for width in lengths]
        # They share their memory, so that there may be a thousand.
        self.largest = torch.rand(arguments.batch, 3, *largest, device=DEVICE)
        self.inputs = [
            self.largest.flatten()[: arguments.batch * 3 * height * width].view(arguments.batch, 3, height, width)
            for height, width in random.Random(0).sample(sizes, arguments.sizes)
        ]

    def load(self, **switches: str) -> anysize.Engine:
        with mock.patch.dict(os.environ, switches):
            engine = anysize.load(path_of(self.name), "cuda", precision=self.arguments.precision)
        # Working memory grows once, here.
        engine.run(self.largest)
        return engine

    def _on_the_card(self, thing: Any) -> Any:
        return thing.to(device=DEVICE, dtype=self.dtype, memory_format=torch.channels_last)

    def theirs(self, network: nn.Module, x: Tensor) -> Call:
        return functools.partial(network, self._on_the_card(x))

    def when_warm(self, call: Call) -> float:
        runs = self.arguments.runs
        for _ in range(runs // 3):
            call()
        return statistics.median(milliseconds(call) for _ in range(runs))

    def mean(self, measure: Callable[[Tensor], float]) -> float:
        return statistics.fmean(map(measure, self.inputs))

    def new_and_repeated(self, engine: anysize.Engine) -> tuple[float, float]:
        return (
            self.mean(lambda x: milliseconds(functools.partial(engine.run, x))),
            self.mean(lambda x: self.when_warm(functools.partial(engine.run, x))),
        )

    def difference(self, engine: anysize.Engine) -> float:
        """Of the first outputs, for the form of PyTorch's that differs most."""
        got = from_dlpack(next(iter(engine.run(self.inputs[0]).values())))
        results: list[Any] = [self.theirs(network, self.inputs[0])() for network in self.forms.values()]
        wanted = [(result[0] if isinstance(result, tuple) else result).float() for result in results]
        return float(torch.stack([(got - want).norm() / want.norm() for want in wanted]).max())


def against_graph(contest: Contest) -> Row:
    """PyTorch at its best: a CUDA graph for each size, of the kernels that cuDNN's search found. In ms."""
    torch.backends.cudnn.benchmark = True
    engine = contest.load()
    new, repeated = contest.new_and_repeated(engine)

    def replay(network: nn.Module) -> float:
        def at_one_size(x: Tensor) -> float:
            # The graph holds no reference to its input, so this does.
            call = contest.theirs(network, x)
            return contest.when_warm(as_graph(call))

        return contest.mean(at_one_size)

    replays = {form: replay(network) for form, network in contest.forms.items()}
    best = min(replays.values())
    return {
        "anysize, new": f"{new:.3f}",
        "anysize, repeated": f"{repeated:.3f}",
        **{f"replay, {form}": f"{replays[form]:.3f}" if form in replays else "" for form in ("fused", "unfused")},
        "new / best replay": f"{new / best:.2f}",
        "repeated / best replay": f"{repeated / best:.2f}",
        "outputs differ by": f"{contest.difference(engine):.1e}",
    }


def against_eager(contest: Contest) -> Row:
    """PyTorch as it meets new sizes: eager, with cuDNN's search off, which takes a second for each. In ms."""
    new, singly = contest.new_and_repeated(contest.load(ANYSIZE_CUDA_GRAPHS="0"))
    network = contest.forms["unfused"]
    contest.theirs(network, contest.largest)()
    eager = contest.mean(lambda x: milliseconds(contest.theirs(network, x)))
    return {
        "anysize, new": f"{new:.3f}",
        "anysize, repeated, no graph": f"{singly:.3f}",
        "new / repeated": f"{new / singly:.2f}",
        "PyTorch, new": f"{eager:.3f}",
    }


def against_memory(contest: Contest) -> Row:
    """The most MiB in use on the card, by the driver's count, as the sizes go by."""
    engine = contest.load()
    used = [used_memory()]
    for x in contest.inputs:
        engine.run(x)
        used.append(used_memory())
    half = len(used) // 2
    figures = {"after the largest": used[0], "first half": max(used[:half]), "second half": max(used[half:])}
    return {title: f"{count / 2**20:.0f}" for title, count in figures.items()}


def print_table(measure: Callable[[Contest], Row], arguments: argparse.Namespace) -> bool:
    """Returns whether every network could be timed."""
    print(f"{measure.__doc__} {arguments.precision}, batch {arguments.batch}, {arguments.sizes} size(s).\n")
    rows = 0
    for name in arguments.names:
        try:
            row = measure(Contest(name, arguments))
        except Exception:
            traceback.print_exc()
            continue
        if not rows:
            print(f"| model | {' | '.join(row)} |\n{'| --- ' * (len(row) + 1)}|")
        print(f"| {name} | {' | '.join(row.values())} |", flush=True)
        rows += 1
    return rows == len(arguments.names)


def print_steps(name: str, arguments: argparse.Namespace) -> bool:
    side = arguments.sides[0] if arguments.sides else 224 if name in ("mobilenet_v2", "resnet50") else 448
    side += -side % NETWORKS[name].multiple
    command = [
        str(BUILD / "bin/anysize"),
        "bench",
        str(path_of(name)),
        "--device",
        "cuda",
        "--precision",
        arguments.precision,
    ]
    command += ["--shape", f"{arguments.batch}x3x{side}x{side}", "--runs", str(arguments.runs), "--per-op"]
    print(f"### {name}\n\n```", flush=True)
    status = subprocess.run(command, check=False).returncode
    print("```\n", flush=True)
    return status == 0


def main() -> None:
    tables = {"graph": against_graph, "eager": against_eager, "memory": against_memory}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("names", nargs="*", default=CONVOLUTIONAL, metavar="MODEL", help=", ".join(EXPORTED))
    # One in each process, since PyTorch keeps the first kernel that it picked for a shape, searched for or not.
    parser.add_argument("--against", choices=[*tables, "nothing"], default="graph", help="nothing: time each step")
    parser.add_argument("--precision", choices=["fp16", "tf32"], default="fp16")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--sizes", type=int, default=10, help="how many sizes to time")
    parser.add_argument("--sides", type=int, nargs=2, metavar=("LOW", "HIGH"), help="default: the model's own range")
    parser.add_argument("--runs", type=int, default=15, help="at each repeated size")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(EXPORTED):
        parser.error(f"'{unknown.pop()}' is not one of {', '.join(EXPORTED)}")
    if DEVICE == "cuda" and not torch.cuda.is_available():
        sys.exit("this benchmark needs a GPU, and a PyTorch that can use it")
    sys.path.insert(0, str(ROOT / "models"))
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = True

    print(f"\n## {torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n", flush=True)
    if arguments.against == "nothing":
        worked = [print_steps(name, arguments) for name in arguments.names]
    else:
        with torch.no_grad():
            worked = [print_table(tables[arguments.against], arguments)]
    sys.exit(0 if all(worked) else 1)


if __name__ == "__main__":
    main()
