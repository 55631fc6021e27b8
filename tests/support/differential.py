"""Holding a small model with free sizes against ONNX Runtime, at sizes that it can take and at those it cannot."""

import numpy as np
import onnx

import anysize
from tests.support.matching import OnnxRuntime, mismatch
from tests.support.models import make_model


def compare_at_sizes(nodes, feeds, weights=None, opset=21, outputs=None, lenient=False):
    """Every axis of every input is free, unless the input's name starts with "fixed". Returns the engine.

    ONNX Runtime must accept the first of `feeds`. What it refuses of the others, the engine must refuse too, unless
    it is `lenient`: for operators to which anysize gives a meaning where ONNX Runtime has none.
    """
    forms = {
        name: x if name.startswith("fixed") else (x.dtype, [f"{name}{axis}" for axis in range(x.ndim)])
        for name, x in feeds[0].items()
    }
    model = make_model(nodes, forms, outputs or [name for name in nodes[-1].output if name], weights, opset)
    story = onnx.printer.to_text(model)
    oracle = OnnxRuntime(model, optimize=False)
    engine = anysize.load(model.SerializeToString(), threads=1)
    for index, feed in enumerate(feeds):
        shapes = {name: x.shape for name, x in feed.items()}
        want = outcome(oracle, feed, Exception if index else ())
        got = outcome(engine, feed, anysize.Error)
        assert "internal error" not in str(got if isinstance(got, Exception) else ""), f"{got}\n{story}"
        if isinstance(want, Exception):
            assert lenient or isinstance(got, Exception), f"{shapes} is accepted, but: {want}\n{story}"
            continue
        assert not isinstance(got, Exception), f"{shapes} is refused: {got}\n{story}"
        for name, predicted in engine.output_shapes(shapes).items():
            fault = mismatch(got[name], want[name])
            assert not fault, f"{name} at {shapes}: {fault}\n{got[name]}\n{want[name]}\n{story}"
            assert all(a in (None, b) for a, b in zip(predicted, want[name].shape, strict=True)), story
    return engine


def outcome(runtime, feed, refusal):
    try:
        return runtime.run(feed)
    except refusal as error:
        return error


def sample(rng, shape, dtype=np.float32):
    """Multiples of 1/4, so that there are ties and zeros."""
    values = rng.integers(0 if np.dtype(dtype).kind in "ub" else -12, 2 if dtype is bool else 13, shape)
    return np.asarray(values / 4 if np.dtype(dtype).kind == "f" else values).astype(dtype)
