"""One operator on its own, beside an oracle.

compare("Conv", [random(1, 3, 9, 8), Fixed(random(4, 3, 3, 3))], strides=[2, 2])
"""

from dataclasses import dataclass

import numpy as np

import anysize
from tests.support.matching import OnnxRuntime, assert_matches
from tests.support.models import make_model, node


@dataclass
class Fixed:
    """An input that is a constant of the model. Any other array is fed at run time, with every axis free."""

    value: np.ndarray


def ints(*values):
    return Fixed(np.array(values, np.int64))


def floats(*values):
    return Fixed(np.array(values, np.float32))


def single(op, inputs, outputs=1, opset=22, **attributes):
    """A model of one node, and its feeds. None leaves an input out. Vectors of integers keep their length."""
    attributes = {name.removesuffix("_"): value for name, value in attributes.items()}  # one is called "opset"
    domain, _, op = op.rpartition(".")
    names = ["" if value is None else f"in{i}" for i, value in enumerate(inputs)]
    weights = {name: value.value for name, value in zip(names, inputs, strict=True) if isinstance(value, Fixed)}
    feeds = {name: value for name, value in zip(names, inputs, strict=True) if isinstance(value, np.ndarray)}
    forms = {
        name: value if value.ndim == 1 else (value.dtype, [f"{name}_{axis}" for axis in range(value.ndim)])
        for name, value in feeds.items()
    }
    results = [f"out{i}" for i in range(outputs)]
    return make_model([node(op, names, results, domain=domain, **attributes)], forms, results, weights, opset), feeds


def run(op, inputs, match=None, **options):
    """anysize's first output."""
    model, feeds = single(op, inputs, **options)
    return anysize.load(model.SerializeToString(), match=match, threads=1).run(feeds)["out0"]


def compare(op, inputs, oracle=None, match=None, **options):
    """Holds every output, and the shapes that are promised before the run, against ONNX Runtime or `oracle`."""
    __tracebackhide__ = True
    model, feeds = single(op, inputs, **options)
    want = oracle(model, feeds) if oracle else OnnxRuntime(model, optimize=False).run(feeds)
    engine = anysize.load(model.SerializeToString(), match=match, threads=1)
    assert_matches(engine.run(feeds), want)
    for name, shape in engine.output_shapes({name: value.shape for name, value in feeds.items()}).items():
        assert all(promised in (None, length) for promised, length in zip(shape, want[name].shape, strict=True))


def onnx_reference(model, feeds):
    from onnx.reference import ReferenceEvaluator  # slow to import

    evaluator = ReferenceEvaluator(model)
    return dict(zip(evaluator.output_names, evaluator.run(None, feeds), strict=True))


class Draw:
    """Seeded choices, as plain Python values."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def int(self, low, high):
        """Both ends included."""
        return int(self.rng.integers(low, high + 1))

    def ints(self, count, low, high):
        return [self.int(low, high) for _ in range(count)]

    def pick(self, *choices):
        return choices[self.int(0, len(choices) - 1)]

    def normal(self, *shape):
        return self.rng.standard_normal(shape, dtype=np.float32)

    def uniform(self, low, high, *shape):
        return np.asarray(self.rng.uniform(low, high, shape), np.float32)

    def integers(self, dtype, *shape):
        limits = np.iinfo(dtype)
        return self.rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
