"""Fusions that depend on how a file is read, or whose point is the memory that they save."""

import numpy as np

import anysize
from tests.support.matching import OnnxRuntime, assert_matches, mismatch
from tests.support.models import make_model, node, random


def test_one_bad_pixel_is_a_mismatch():
    want = np.ones((1000, 1000), np.float32)
    got = want.copy()
    got[0, -1] = 1.01
    assert "one element" in mismatch(got, want)


def test_attention_needs_memory_in_proportion_to_its_tokens():
    nodes = [
        node("Transpose", "x", "keys", perm=[0, 2, 1]),
        node("MatMul", "x keys", "scores"),
        node("Softmax", "scores", "weights"),
        node("MatMul", "weights x", "y"),
    ]
    model = make_model(nodes, {"x": [2, "tokens", 16]}, ["y"])
    engine = anysize.load(model.SerializeToString(), threads=1)
    assert engine.memory_needed((2, 100_000, 16)) < 3 * 2 * 100_000 * 16 * 4
    x = random(2, 1000, 16)
    assert_matches(engine.run(x), OnnxRuntime(model).run(x))


def test_only_nodes_whose_attributes_are_equal_are_merged(tmp_path, monkeypatch):
    slopes = {"a": 0.25, "b": 0.25, "c": float(np.nextafter(np.float32(0.25), 1)), "d": 2.0}
    nodes = [node("LeakyRelu", "x", name, alpha=slope) for name, slope in slopes.items()]
    model = make_model([*nodes, node("Concat", list(slopes), "y", axis=0)], {"x": ["N"]}, ["y"])
    monkeypatch.setenv("ANYSIZE_DUMP", str(tmp_path))
    x = random(9)
    np.testing.assert_array_equal(anysize.load(model.SerializeToString()).run(x)["y"], OnnxRuntime(model).run(x)["y"])
    (dump,) = tmp_path.glob("*merge_duplicates.txt")
    assert "Concat(a, a, c, d)" in dump.read_text()
