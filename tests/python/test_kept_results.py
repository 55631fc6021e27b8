"""What depends on the size alone is kept from one run to the next. No run may see what another left."""

import numpy as np
import pytest

import anysize
from tests.support.models import make_model, node, random


def with_a_grid():
    """`y` adds a table that follows the width, and `z` does not need it."""
    nodes = [
        node("Shape", ["x"], "shape"),
        node("Gather", ["shape", "last"], "width"),
        node("Cast", ["width"], "end", to=1),
        node("Range", ["zero", "end", "one"], "columns"),
        node("Div", ["columns", "end"], "angles"),
        node("Sin", ["angles"], "table"),
        node("Softmax", ["x"], "early"),
        node("Softmax", ["early"], "z"),
        node("Add", ["z", "table"], "sum"),
        node("Softmax", ["sum"], "late"),
        node("Softmax", ["late"], "y"),
    ]
    constants = {"last": np.array(1), "zero": np.array(0, np.float32), "one": np.array(1, np.float32)}
    return make_model(nodes, {"x": ["H", "W"]}, {"y": ["H", "W"], "z": ["H", "W"]}, constants).SerializeToString()


@pytest.mark.parametrize("seed", range(4))
def test_any_history_gives_the_bits_of_a_fresh_engine(seed):
    model, draws = with_a_grid(), np.random.default_rng(seed)
    engine = anysize.load(model)
    shapes = [(6, 40), (40, 6), (7, 40), (900, 700)]
    shape = shapes[0]
    for _ in range(40):
        other = shapes[draws.integers(len(shapes))]
        match draws.integers(7):
            case 0:
                shape = other
            case 1:
                engine.release_memory()
            case 2:
                engine.memory_needed(other)
            case 3:
                shape = other
                engine.run(random(*shape), outputs=["z"])
            case 4:
                list(engine.run_many([random(*other)] * 2))
        x = draws.standard_normal(shape, np.float32)
        np.testing.assert_array_equal(engine.run(x)["y"], anysize.load(model).run(x)["y"])
