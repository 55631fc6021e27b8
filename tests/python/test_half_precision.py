"""Models in float16 run on the float32 kernels, and round where the model itself says so."""

import json

import numpy as np
import onnx
from onnx import numpy_helper

import anysize
from tests.support.command import anysize_command
from tests.support.matching import OnnxRuntime
from tests.support.models import make_model, node, random, save, small_net


def with_weights_as(model, *dtypes):
    """Casts the weights to each type in turn, and gives the model's input the last."""
    for weights in model.graph.initializer:
        array = numpy_helper.to_array(weights)
        for dtype in dtypes:
            array = array.astype(dtype)
        weights.CopyFrom(numpy_helper.from_array(array, weights.name))
    model.graph.input[0].type.tensor_type.elem_type = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtypes[-1]))
    return model


def test_results_are_float32_ones_rounded_once():
    x = random(2, 3, 37, 50).astype(np.float16)
    got = anysize.load(with_weights_as(small_net(), np.float16).SerializeToString()).run(x)
    want = OnnxRuntime(with_weights_as(small_net(), np.float16, np.float32)).run(x.astype(np.float32))
    for name, exact in want.items():
        assert got[name].dtype == np.float16
        # Half a step of float16, and float32's own error.
        np.testing.assert_allclose(got[name], exact, rtol=2.0**-11, atol=2e-5)


def test_no_convolution_falls_back(tmp_path):
    path = save(with_weights_as(small_net(), np.float16), tmp_path / "half.onnx")
    result = anysize_command("bench", path, "--shape", "input=1x3x32x32", "--runs", "1", "--per-op", "--json")
    kernels = [step["kernel"] for step in json.loads(result.stdout)["steps"] if step["nodes"].startswith("Conv")]
    assert kernels
    assert "reference" not in kernels


def test_the_models_own_cast_still_rounds():
    nodes = [
        node("Cast", "x", "half", to=onnx.TensorProto.FLOAT16),
        node("Neg", "half", "negated"),
        node("Cast", "negated", "y", to=onnx.TensorProto.FLOAT),
    ]
    engine = anysize.load(make_model(nodes, {"x": ["L"]}, ["y"]).SerializeToString())
    assert engine.run(np.array([2049, 1e6], np.float32))["y"].tolist() == [-2048, -np.inf]
