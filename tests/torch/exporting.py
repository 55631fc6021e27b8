"""Exports a module, and compares the file with it in anysize and in ONNX Runtime."""

import tempfile
import warnings
from pathlib import Path

import onnx
import pytest
import torch
from torch.utils._pytree import tree_leaves

import anysize
from tests.support.matching import OnnxRuntime, mismatch


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def picture(*shape):
    """Seeded noise, 1x3xHxW unless the whole shape is given."""
    shape = (1, 3, *shape) if len(shape) == 2 else shape
    return torch.rand(shape, generator=torch.Generator().manual_seed(sum(shape)))


class Exported:
    """A module or function and its file. `warnings` lists its GuardWarnings, of which none is expected by default."""

    def __init__(self, module, *example, guarded=False, **options):
        self.module = module if isinstance(module, torch.nn.Module) else Function(module)
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            anysize.torch.export(self.module, example, Path(folder, "model.onnx"), **options)
            assert [path.name for path in Path(folder).iterdir()] == ["model.onnx"]
            content = Path(folder, "model.onnx").read_bytes()
        self.warnings = [str(w.message) for w in caught if w.category is anysize.torch.GuardWarning]
        assert bool(self.warnings) == guarded, self.warnings
        onnx.checker.check_model(content, full_check=True)
        self.model = onnx.load_from_string(content)
        assert {opset.domain for opset in self.model.opset_import} == {""}
        self.engine, self.onnxruntime = anysize.load(content, threads=1), OnnxRuntime(content)

    @property
    def operators(self):
        return [node.op_type for node in self.model.graph.node]

    def feed(self, inputs):
        return {info.name: x.numpy() for info, x in zip(self.model.graph.input, tree_leaves(inputs), strict=True)}

    def check(self, *inputs, compare=mismatch):
        """Both runtimes give what the module gives."""
        __tracebackhide__ = True
        with torch.no_grad():
            results = [leaf for leaf in tree_leaves(self.module(*inputs)) if leaf is not None]
        wanted = [leaf.numpy() if isinstance(leaf, torch.Tensor) else leaf for leaf in results]
        faults = [
            f"{type(runtime).__name__}, '{name}': {why}"
            for runtime in (self.engine, self.onnxruntime)
            for (name, got), want in zip(runtime.run(self.feed(inputs)).items(), wanted, strict=True)
            if (why := compare(got, want))
        ]
        assert not faults, f"at {[tuple(x.shape) for x in tree_leaves(inputs)]}: " + "\n".join(faults)

    def refusal(self, *inputs):
        """Both runtimes stop at a guard. Returns anysize's message."""
        with pytest.raises(Exception, match="guard"):
            self.onnxruntime.run(self.feed(inputs))
        with pytest.raises(anysize.ShapeError, match="guard") as raised:
            self.engine.run(self.feed(inputs))
        return str(raised.value)


def within(limit):
    """A comparison that bounds the error of every value."""

    def compare(got, want):
        if got.shape != want.shape:
            return f"got shape {got.shape}, want {want.shape}"
        error = abs(got.astype(float) - want).max()
        return None if error <= limit else f"a value is off by {error:.3g}, and {limit:.3g} is allowed"

    return compare
