"""How often `unfreeze` is right on the exports of survey_models.py.

    python -m benchmarks.unfreeze_survey FOLDER [NAME ...]

Right means that the repaired file, run by ONNX Runtime, matches PyTorch at both sizes that no export has. One that
is not right either fails there, with an error, or is WRONG.
"""

import sys
from collections import Counter
from enum import StrEnum
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

import anysize


class Outcome(StrEnum):
    RIGHT = "right"
    REFUSED = "refused"
    GUESSED = "wrong, with a guess"
    SILENT = "wrong, with no edit listed"
    PROVED = "wrong, with every edit proved"


def outcome_if_wrong(repair: anysize.Unfrozen) -> Outcome:
    return Outcome.GUESSED if repair.guesses else Outcome.PROVED if repair.edits else Outcome.SILENT


def agree(got: NDArray[Any], want: NDArray[Any]) -> bool:
    allowed = 1e-4 * np.linalg.norm(want) + 1e-6 * np.sqrt(want.size)
    return got.shape == want.shape and bool(np.linalg.norm(got - want) <= allowed)


def verdict_on(model: bytes, folder: Path) -> str:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    expected = np.load(folder / "expected.npz")
    verdict = "right"
    for trial in range(2):
        want = expected[f"output{trial}"]
        try:
            (got,) = onnxruntime.InferenceSession(model, options).run(None, {"input": expected[f"input{trial}"]})
        except Exception:  # ONNX Runtime's errors have no narrower base
            verdict = "fails"
            continue
        if not agree(got, want):
            return "WRONG"
    return verdict


def with_axes_renamed(model: onnx.ModelProto) -> bytes:
    """The usual advice."""
    del model.graph.value_info[:]
    for axis, name in ((0, "N"), (2, "H"), (3, "W")):
        model.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = name
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    return bytes(model.SerializeToString())


def outcome(folder: Path, *exports: str) -> str:
    try:
        repair = anysize.unfreeze(*(folder / f"{name}.onnx" for name in exports))
    except anysize.ModelError:
        return "refused"
    onnx.checker.check_model(bytes(repair))
    verdict = verdict_on(bytes(repair), folder)
    return f"{verdict}, guessed" if repair.guesses else verdict


def main(root: Path, names: list[str]) -> None:
    columns = ("axes renamed", "one export", "two exports")
    counts: Counter[tuple[str, str]] = Counter()
    print(f"{'':22}" + "".join(f"{column:18}" for column in columns))
    for name in names:
        folder = root / name
        renamed = verdict_on(with_axes_renamed(onnx.load(folder / "first.onnx")), folder)
        row = (renamed, outcome(folder, "first"), outcome(folder, "first", "second"))
        counts.update(zip(columns, row, strict=True))
        print(f"{name:22}" + "".join(f"{cell:18}" for cell in row), flush=True)
    print(f"\nof {len(names)}")
    for kind in sorted({kind for _, kind in counts}, key=str.lower):
        print(f"{kind:22}" + "".join(f"{counts[column, kind]:<18}" for column in columns))


if __name__ == "__main__":
    survey = Path(sys.argv[1])
    main(survey, sys.argv[2:] or sorted(file.parent.name for file in survey.glob("*/expected.npz")))
