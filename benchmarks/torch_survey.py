"""Tries other people's PyTorch models at sizes that the example does not have, and prints the table of pytorch.md.

`python -m benchmarks.torch_survey RESULTS [--ways ...] [--models ...]` adds a line to RESULTS for each trial, and skips
those that are there, so a run can be stopped and taken up again.
"""

import argparse
import contextlib
import gc
import io
import json
import signal
import tempfile
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from dataclasses import fields, is_dataclass
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import onnxruntime
import torch
from torch import Tensor, nn

import anysize.torch
from benchmarks.torch_survey_models import MODELS, Model

Run = Callable[[Tensor], Any]
Record = dict[str, Any]
MODEL_BY_NAME = {f"{library}/{name}": model for library, its in MODELS.items() for name, model in its.items()}
SECONDS_ALLOWED = 300  # of processor time, for one model
RIGHT, REFUSED, WRONG = "right", "refused", "silently wrong"


class Retraced(Warning):
    """`torch.compile` made a new graph or a new engine for a new size."""


def through_export(module: nn.Module, example: Tensor, path: Path) -> Run:
    anysize.torch.export(module, example, path)
    engine = anysize.load(path, threads=1)
    return lambda x: [torch.from_numpy(output) for output in engine.run(x).values()]


def through_compile(module: nn.Module, example: Tensor, path: Path) -> Run:
    torch.compiler.reset()
    compiled = torch.compile(module, backend="anysize", dynamic=True, options={"threads": 1})
    compiled(example)

    def run(x: Tensor) -> Any:
        with (
            mock.patch("anysize.load", wraps=anysize.load) as load,
            mock.patch.object(anysize.Engine, "run", autospec=True, side_effect=anysize.Engine.run) as run_engine,
        ):
            result = compiled(x)
        if load.called:
            warnings.warn(f"at {list(x.shape)}", Retraced, stacklevel=1)
        if not run_engine.called:  # PyTorch may skip a whole function without a word to its back end
            warnings.warn(f"no engine ran at {list(x.shape)}", anysize.torch.FallbackWarning, stacklevel=1)
        return result

    return run


def through_pytorch(module: nn.Module, example: Tensor, path: Path, dynamo: bool) -> Run:
    free = [0, *range(2, example.ndim)]
    options: dict[str, Any] = {"dynamic_axes": {"x": free}}
    if dynamo:
        options = {"dynamic_shapes": (dict.fromkeys(free, torch.export.Dim.AUTO),)}
    torch.onnx.export(module, (example,), path, input_names=["x"], opset_version=20, dynamo=dynamo, **options)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(path, settings)
    return lambda x: [torch.from_numpy(output) for output in session.run(None, {"x": x.numpy()})]


WAYS: dict[str, tuple[str, Callable[[nn.Module, Tensor, Path], Run]]] = {
    "export": ("`anysize.torch.export`", through_export),
    "compile": ('`torch.compile(backend="anysize")`', through_compile),
    "torchscript": ("`torch.onnx.export(dynamo=False)`", partial(through_pytorch, dynamo=False)),
    "dynamo": ("`torch.onnx.export(dynamo=True)`", partial(through_pytorch, dynamo=True)),
}


def tensors_in(result: Any) -> Iterator[Tensor]:
    if isinstance(result, (Tensor, int, float)):
        yield torch.as_tensor(result)
    elif isinstance(result, (Mapping, list, tuple)):
        for part in result.values() if isinstance(result, Mapping) else result:
            yield from tensors_in(part)
    elif is_dataclass(result):
        yield from tensors_in([getattr(result, field.name) for field in fields(result)])


def agree(got: Tensor, want: Tensor) -> bool:
    return got.shape == want.shape and bool((got.double() - want.double()).norm() <= 1e-3 * want.double().norm())


def lively(model: Model) -> nn.Module:
    """Fresh models start many branches at zero, where a fault would go unseen."""
    torch.manual_seed(0)
    module = model.build().eval()
    for parameter in module.parameters():
        if parameter.numel() > 1 and parameter.std() == 0:
            parameter.add_(torch.rand_like(parameter) * 0.4)
    return module


def trial(model: Model, way: str) -> tuple[str, str]:
    """The verdict, and what went wrong. One silently wrong size outweighs any number of refused ones."""
    example, *others = map(model.input, model.shapes)
    if way == "compile":  # a batch of another size than 1 would only make PyTorch start again
        others = [x[:1].clone() for x in others]
    reference = lively(model)
    wanted = [list(tensors_in(reference(x.clone()))) for x in others]
    verdict = RIGHT, ""
    with tempfile.TemporaryDirectory() as folder:
        try:
            run = WAYS[way][1](lively(model), example, Path(folder, "model.onnx"))
        except Exception as error:
            return REFUSED, str(error)[:600]
        for x, want in zip(others, wanted, strict=True):
            try:
                got = list(tensors_in(run(x)))
            except Exception as error:
                verdict = REFUSED, f"at {list(x.shape)}: {error}"[:600]
                continue
            if len(got) != len(want) or not all(map(agree, got, want)):
                shapes = [[list(y.shape) for y in results] for results in (got, want)]
                return WRONG, f"at {list(x.shape)}: shapes {shapes[0]} for {shapes[1]}"
    return verdict


def recorded_trial(name: str, way: str) -> Record:
    """In a process of its own, which the timer ends: an exporter may hang where no exception can reach it."""
    start = time.process_time()
    signal.setitimer(signal.ITIMER_PROF, SECONDS_ALLOWED)
    with warnings.catch_warnings(record=True) as caught, contextlib.redirect_stdout(io.StringIO()), torch.no_grad():
        warnings.simplefilter("always")
        verdict, why = trial(MODEL_BY_NAME[name], way)
    record: Record = {"verdict": verdict, "why": why, "seconds": round(time.process_time() - start, 1)}
    for key, category in ("fallbacks", anysize.torch.FallbackWarning), ("retraced", Retraced):
        record[key] = [str(warning.message)[:1000] for warning in caught if warning.category is category]
    return record


def table(records: list[Record]) -> str:
    lines = ["| Way | Models | Right at three other sizes | Refused | Silently wrong |", "| --- " * 5 + "|"]
    for way, (title, _) in WAYS.items():
        if counts := Counter(record["verdict"] for record in records if record["way"] == way):
            lines.append(f"| {title} | {counts.total()} | {counts[RIGHT]} | {counts[REFUSED]} | {counts[WRONG]} |")
    if compiled := [record for record in records if record["way"] == "compile"]:
        left, retraced = (sum(bool(record.get(key)) for record in compiled) for key in ("fallbacks", "retraced"))
        lines.append(f"\nUnder torch.compile, {left} leave operators to PyTorch, and {retraced} are traced again.")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS))
    parser.add_argument(
        "--models", nargs="+", choices=MODEL_BY_NAME, default=list(MODEL_BY_NAME), metavar="LIBRARY/NAME"
    )
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    gc.set_threshold(50_000)  # tracing makes millions of objects, and collecting would take a seventh of the time
    arguments.results.touch()
    records = [json.loads(line) for line in arguments.results.read_text().splitlines()]
    done = {(record["model"], record["way"]) for record in records}
    worker = ProcessPoolExecutor(1)
    for way in arguments.ways:
        for name in arguments.models:
            if (name, way) in done:
                continue
            try:
                outcome = worker.submit(recorded_trial, name, way).result()
            except BrokenProcessPool:
                outcome = {"verdict": REFUSED, "why": f"it crashed, or took more than {SECONDS_ALLOWED} s"}
                worker = ProcessPoolExecutor(1)
            except Exception as error:
                print(f"{name} does not run in PyTorch: {error!r}", flush=True)
                continue
            records.append(record := {"model": name, "way": way, **outcome})
            with arguments.results.open("a") as results:
                print(json.dumps(record), file=results)
            print(f"{name}, {way}: {record['verdict']}", *record["why"].splitlines()[:1], flush=True)
    worker.shutdown()
    print(table(records))


if __name__ == "__main__":
    main()
