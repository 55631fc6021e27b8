"""Why a model fails at other sizes, and its repair."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from anysize import _core
from anysize._arguments import Model, Path, Shape, as_model, as_path, as_shape, expect

_CERTAINTIES: tuple[Literal["proved", "guess", "stated"], ...] = ("proved", "guess", "stated")


@dataclass(frozen=True)
class Finding:
    """A warning or an error. `node` and `source`, the line of the program that made the node, may be empty."""

    kind: str
    node: str
    source: str
    message: str
    fix: str


class CheckReport:
    """What `check` found. Printing it gives the command's report, and `to_dict` what `--json` gives."""

    def __init__(self, text: str, as_json: str) -> None:
        self._text = text
        self._json = as_json
        content = self.to_dict()
        self.warnings = [Finding(**finding) for finding in content["warnings"]]
        self.errors = [Finding(**finding) for finding in content["errors"]]

    @property
    def ok(self) -> bool:
        return not self.warnings and not self.errors

    def to_dict(self) -> dict[str, Any]:
        content: dict[str, Any] = json.loads(self._json)
        return content

    def __str__(self) -> str:
        return self._text

    __repr__ = __str__


@dataclass(frozen=True)
class Edit:
    """What one node does after the repair.

    A guess has `other_readings`, by the names that `choose` takes, and is `settled_by` further exports, each given as
    its inputs' shapes.
    """

    node: str
    source: str
    certainty: Literal["proved", "guess", "stated"]
    change: str
    reason: str
    other_readings: dict[str, str]
    settled_by: Sequence[Sequence[tuple[int, ...]]] = ()


class Unfrozen:
    """A repaired model. Printing it gives the command's report, and `bytes(...)` the ONNX file."""

    def __init__(self, native: _core.Unfrozen) -> None:
        self._native = native
        self.edits = [
            Edit(node, source, _CERTAINTIES[certainty], change, reason, others, [[*map(tuple, s)] for s in sizes])
            for node, source, certainty, change, reason, others, sizes in native.edits()
        ]

    @property
    def guesses(self) -> list[Edit]:
        return [edit for edit in self.edits if edit.certainty == "guess"]

    def save(self, path: Path) -> None:
        """Writes the ONNX file. On failure, a file already at `path` is left as it was."""
        self._native.save(as_path("path", path))

    def __bytes__(self) -> bytes:
        return self._native.to_bytes()

    def __str__(self) -> str:
        return self._native.text()

    __repr__ = __str__


def check(
    model: Model,
    shapes: Mapping[str, Shape] | Shape | None = None,
    *,
    target: str | None = None,
    match: str | None = None,
    html: Path | None = None,
    exported_at: Mapping[str, Shape] | Shape | None = None,
) -> CheckReport:
    """Gives a model's shapes as formulas, the sizes that work, and a warning for each thing frozen to one size.

    Args:
        model: An ONNX file or an engine file, or its content.
        shapes: Input shapes to try, by name; or just the shape, for a model that has one input.
        target: "tensorrt" also warns of what TensorRT's parser does not support; "tensorrt:8.6" names a release.
        match: Whose Resize arithmetic to follow, as in `load`.
        html: Where to write the report as one web page, with the graph and a map of the sizes that work.
        exported_at: For a file that is declared dynamic: the shapes that it was traced at, given as `shapes` is.
    """
    source, is_path = as_model("model", model)
    page_path = None if html is None else as_path("html", html)
    if is_path and page_path and os.path.exists(page_path) and os.path.samefile(source, page_path):
        raise _core.Error(f"'{os.fsdecode(page_path)}' is the model itself; give the page another name")
    text, as_json, page = _core.check(
        (source, is_path),
        _as_shapes("shapes", shapes),
        "" if target is None else expect("target", target, str),
        None if match is None else expect("match", match, str),
        page_path is not None,
        _as_shapes("exported_at", exported_at),
    )
    if page_path is not None:
        with open(page_path, "w", encoding="utf-8") as file:
            file.write(page)
    return CheckReport(text, as_json)


def unfreeze(
    model: Model,
    *other_exports: Model,
    output: Path | None = None,
    axes: Sequence[str] | str | None = None,
    choose: Mapping[str, str] | None = None,
    resize: Mapping[str, str] | None = None,
    match: str | None = None,
    interpolate_tables: bool = False,
    exported_at: Mapping[str, Shape] | Shape | None = None,
) -> Unfrozen:
    """Makes a fixed-size model dynamic, with the fewest edits. What cannot be exact raises a ModelError.

    Args:
        model: An ONNX file or an engine file, or its content.
        other_exports: The same model exported at other sizes. They settle guesses, and the result must reproduce each.
        output: Where to write the result, if anywhere.
        axes: What to free: "batch", "height", "width" or "INPUT:AXIS". By default, the first three.
        choose: By node, or "*" for all: the reading to take in place of a guess.
        resize: By node: what a Resize does, such as "longest:1024".
        match: "pytorch" gives the bilinear resizes of opsets 9 and 10 PyTorch's coordinates.
        interpolate_tables: Interpolates learned position tables, which is exact only at the export size.
        exported_at: For a file that is declared dynamic: the shape that it was traced at, or one for each input's name.
    """
    names = axes.split(",") if isinstance(axes, str) else axes or []
    repair = Unfrozen(
        _core.unfreeze(
            as_model("model", model),
            [as_model("another export", other) for other in other_exports],
            [expect("an axis", name, str) for name in names],
            _as_texts("choose", choose),
            _as_texts("resize", resize),
            None if match is None else expect("match", match, str),
            expect("interpolate_tables", interpolate_tables, bool),
            _as_shapes("exported_at", exported_at),
        )
    )
    if output is not None:
        repair.save(output)
    return repair


def _as_shapes(what: str, shapes: Mapping[str, Shape] | Shape | None) -> dict[str, Shape]:
    named = {} if shapes is None else shapes if isinstance(shapes, Mapping) else {"": shapes}
    return {expect("an input's name", name, str): as_shape(what, shape) for name, shape in named.items()}


def _as_texts(what: str, value: object) -> dict[str, str]:
    if value is None:
        return {}
    if not isinstance(value, Mapping):
        raise TypeError(f"{what} must be a dict by node name, not {type(value).__name__}")
    return {
        expect(f"a key of {what}", key, str): expect(f"a value of {what}", text, str) for key, text in value.items()
    }
