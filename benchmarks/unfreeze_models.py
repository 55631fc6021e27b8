"""Whole dynamic models, from any framework, are frozen, repaired, and compared with what they were.

    python -m benchmarks.unfreeze_models MODEL.onnx@HEIGHTxWIDTH[/STEP] ...

Each is frozen at that size and at a larger one, by fixing its inputs and folding its constants with onnxslim. The
repairs are compared with the model itself, in ONNX Runtime, at two further sizes. All sides are multiples of STEP.
"""

import argparse
import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import onnxslim
from numpy.typing import NDArray

import anysize
from benchmarks.unfreeze_survey import Outcome, agree, outcome_if_wrong

Size = tuple[int, int]


def shapes_at(model: onnx.ModelProto, size: Size) -> dict[str, tuple[int, ...]]:
    """Free axes get a batch of 1 and these sides."""
    return {
        each.name: tuple(
            dim.dim_value if dim.dim_value > 0 else free
            for dim, free in zip(each.type.tensor_type.shape.dim, (1, 3, *size), strict=True)
        )
        for each in model.graph.input
    }


def frozen(path: Path, size: Size) -> bytes:
    model = onnx.load(path)
    del model.graph.value_info[:]
    for each, shape in zip(model.graph.input, shapes_at(model, size).values(), strict=True):
        for dim, length in zip(each.type.tensor_type.shape.dim, shape, strict=True):
            dim.dim_value = length
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    return bytes(onnxslim.slim(model).SerializeToString())


def run(model: bytes, inputs: dict[str, NDArray[np.float32]]) -> list[NDArray[Any]]:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    results: list[NDArray[Any]] = onnxruntime.InferenceSession(model, options).run(None, inputs)
    return results


def trial(path: Path, size: Size, step: int) -> dict[str, Outcome]:
    def scaled(down: float, across: float) -> Size:
        return round(size[0] * down / step) * step, round(size[1] * across / step) * step

    source = onnx.load(path)
    random = np.random.default_rng(0)
    inputs = [
        {name: random.random(shape, dtype=np.float32) for name, shape in shapes_at(source, other).items()}
        for other in (scaled(1.11, 1.37), scaled(1.52, 1.13))
    ]
    wanted = [run(source.SerializeToString(), each) for each in inputs]

    def outcome(*exports: bytes) -> Outcome:
        try:
            repair = anysize.unfreeze(*exports)
            results = [run(bytes(repair), each) for each in inputs]
        except Exception:  # ONNX Runtime's errors have no narrower base
            return Outcome.REFUSED
        is_right = all(all(map(agree, got, want)) for got, want in zip(results, wanted, strict=True))
        return Outcome.RIGHT if is_right else outcome_if_wrong(repair)

    first = frozen(path, size)
    return {"one export": outcome(first), "two exports": outcome(first, frozen(path, scaled(1.43, 1.21)))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+", metavar="MODEL.onnx@HEIGHTxWIDTH[/STEP]")
    counts: Counter[tuple[str, Outcome]] = Counter()
    for model in parser.parse_args().models:
        parts = re.fullmatch(r"(.+)@(\d+)x(\d+)(?:/(\d+))?", model)
        if parts is None:
            parser.error(f"'{model}' is not of the form model.onnx@256x320/32")
        outcomes = trial(Path(parts[1]), (int(parts[2]), int(parts[3])), int(parts[4] or 1))
        counts.update(outcomes.items())
        print(f"{Path(parts[1]).stem:26}" + "".join(f"{each:32}" for each in outcomes.values()), flush=True)
    for (column, outcome), count in sorted(counts.items()):
        print(f"{column}: {count} {outcome}")


if __name__ == "__main__":
    main()
