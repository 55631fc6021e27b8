"""Quantized graphs. The oracle is the graph as written: ONNX Runtime with its optimiser off, which then computes
quantize pairs in float. Its QLinear kernels saturate on some processors, so they are given weights of seven bits."""

import numpy as np
import pytest
from onnxruntime import quantization

import anysize
from tests.support.matching import OnnxRuntime, assert_matches
from tests.support.models import make_model, node, random, save
from tests.support.operators import Draw, Fixed, compare, run, single


def assert_same_steps(got, want):
    """Float32 rounding can tip a value that lies next to a tie, and no other."""
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    steps = np.abs(got.astype(int) - want)
    assert steps.max() <= 1
    assert steps.sum() <= 1 + want.size // 200


def compare_steps(op, inputs, **options):
    model, feeds = single(op, inputs, **options)
    assert_same_steps(run(op, inputs, **options), OnnxRuntime(model, optimize=False).run(feeds)["out0"])


def parameters(draw, dtype, scale=0.05):
    middle = 128 if dtype == np.uint8 else 0
    return [Fixed(draw.uniform(scale, 2 * scale)), Fixed(np.array(middle + draw.int(-20, 20), dtype))]


def quantized(draw, dtype, *shape):
    return [draw.integers(dtype, *shape), *parameters(draw, dtype)]


def weights(draw, channels, *shape):
    count = draw.pick((), (channels,))
    values = draw.integers(np.int8, *shape) // 2
    return [Fixed(values), Fixed(draw.uniform(0.001, 0.002, *count)), Fixed(np.zeros(count, np.int8))]


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int16])
@pytest.mark.parametrize(
    ("shape", "attributes"), [((), {}), ((6,), {"axis": 1}), ((35,), {"axis": -1}), ((2, 2, 35), {"block_size": 4})]
)
def test_conversions(dtype, shape, attributes):
    draw = Draw(0)
    rest = [Fixed(draw.uniform(0.01, 0.02, *shape)), Fixed(draw.integers(dtype, *shape) // 2)]
    compare("QuantizeLinear", [draw.normal(2, 6, 35), *rest], opset=21, **attributes)
    compare("DequantizeLinear", [draw.integers(dtype, 2, 6, 35), *rest], opset=21, **attributes)


def test_quantizing_rounds_to_even_and_saturates():
    x = np.array([0.5, 1.5, 2.5, -7, 300, 1e30, np.inf, -np.inf], np.float32)
    assert run("QuantizeLinear", [x, Fixed(np.float32(1))]).tolist() == [0, 2, 2, 0, 255, 255, 255, 0]


@pytest.mark.parametrize("x", [random(3, 70), np.abs(random(5, 9)), -np.abs(random(2, 3, 4, 5)), np.zeros((2, 3), "f")])
def test_dynamic_quantization(x):
    compare("DynamicQuantizeLinear", [x], outputs=3)


@pytest.mark.parametrize("seed", range(30))
def test_convolutions(seed):
    draw = Draw(seed)
    dtype, rank = draw.pick(np.uint8, np.int8), draw.pick(1, 2, 2, 2, 3)
    group, depth, filters = draw.pick((1, draw.int(1, 40), draw.int(1, 70)), (draw.int(2, 40), 1, 1), (2, 3, 5))
    x = quantized(draw, dtype, draw.int(1, 2), group * depth, *draw.ints(rank, 5, 9))
    w = weights(draw, group * filters, group * filters, depth, *draw.ints(rank, 1, 3))
    bias = draw.pick(None, Fixed(draw.integers(np.int16, group * filters).astype(np.int32) // 8))
    attributes = {"group": group, "strides": draw.ints(rank, 1, 2), "pads": draw.ints(2 * rank, 0, 1)}
    compare_steps("QLinearConv", [*x, *w, *parameters(draw, dtype, 0.02), bias], **attributes)
    unsigned = Fixed(draw.integers(np.uint8, *w[0].value.shape))
    inputs = [
        draw.integers(np.uint8, *x[0].shape),
        unsigned,
        draw.integers(np.uint8),
        Fixed(np.uint8(draw.int(0, 255))),
    ]
    compare("ConvInteger", inputs, **attributes)


@pytest.mark.parametrize("seed", range(10))
def test_matrix_products(seed):
    draw = Draw(seed)
    m, n, k = draw.ints(3, 1, 70)
    a, b, y = quantized(draw, np.uint8, 2, m, k), weights(draw, n, k, n), parameters(draw, np.uint8)
    bias = draw.pick(None, Fixed(draw.normal(n)))
    compare_steps("QLinearMatMul", [*a, *b, *y], opset=10)
    compare_steps("QLinearMatMul", [*a, *quantized(draw, np.uint8, 2, k, n), *parameters(draw, np.uint8, 3)], opset=10)
    compare("MatMulInteger", [a[0], b[0], a[2], b[2]])
    compare("com.microsoft.MatMulIntegerToFloat", [a[0], b[0], a[1], b[1], a[2], b[2], bias])
    compare("com.microsoft.DynamicQuantizeMatMul", [draw.normal(2, m, k), *b, bias])
    sums = Fixed(draw.integers(np.int16, n).astype(np.int32))
    gemm = [*quantized(draw, np.uint8, m, k), *weights(draw, n, n, k), sums]
    compare("com.microsoft.QGemm", gemm, transB=1, alpha=draw.pick(1.0, 0.5))
    compare_steps("com.microsoft.QGemm", [*gemm, *y], transB=1)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_other_qlinear_operators(dtype):
    draw = Draw(1)
    x, y = quantized(draw, dtype, 2, 19, 6, 7), parameters(draw, dtype)
    for shape in [(2, 19, 6, 7), (19, 1, 1), (7,)]:
        compare_steps("com.microsoft.QLinearAdd", [*x, *quantized(draw, dtype, *shape), *y])
        compare_steps("com.microsoft.QLinearMul", [*x, *quantized(draw, dtype, *shape), *parameters(draw, dtype, 0.3)])
    compare_steps("com.microsoft.QLinearLeakyRelu", [*x, *y], alpha=0.2)
    compare_steps("com.microsoft.QLinearSigmoid", [*x, *parameters(draw, dtype, 0.01)])
    compare_steps("com.microsoft.QLinearConcat", [*y, *x, *quantized(draw, dtype, 2, 3, 6, 7), x[0], *y], axis=1)
    # Gentle, because ONNX Runtime wraps a probability of 1 around in int8.
    gentle, unit = (
        [x[0], *parameters(draw, dtype, 0.01)],
        [Fixed(np.float32(1 / 256)), Fixed(dtype(np.iinfo(dtype).min))],
    )
    compare_steps("com.microsoft.QLinearSoftmax", [*gentle, *unit], axis=1, opset_=13)
    for last in (0, 1):
        compare_steps("com.microsoft.QLinearGlobalAveragePool", [*x, *y], channels_last=last)
        window = {"kernel_shape": [3, 3], "pads": [1] * 4, "strides": [1, 2], "count_include_pad": last}
        compare_steps("com.microsoft.QLinearAveragePool", [*x, *y], channels_last=last, **window)


def float_network():
    nodes = [
        node("Conv", "input w1 b1", "stem", pads=[1] * 4, strides=[2, 2]),
        node("Relu", "stem", "active"),
        node("MaxPool", "active", "pooled", kernel_shape=[3, 3], pads=[1] * 4),
        node("Conv", "pooled w2", "deep", pads=[1] * 4, group=20),
        node("Sigmoid", "deep", "gate"),
        node("Mul", "deep gate", "gated"),
        node("Add", "gated pooled", "sum"),
        node("Concat", "sum active", "both", axis=1),
        node("Resize", ["both", "", "scales"], "grown", mode="nearest"),
        node("Conv", "grown w3 b3", "map"),
        node("GlobalAveragePool", "map", "mean"),
        node("Flatten", "mean", "flat"),
        node("MatMul", "flat w4", "scores"),
    ]
    shapes = {"w1": (20, 3, 3, 3), "b1": (20,), "w2": (20, 1, 3, 3), "w3": (9, 40, 1, 1), "b3": (9,), "w4": (9, 5)}
    values = {name: random(*shape) / 3 for name, shape in shapes.items()} | {"scales": np.float32([1, 1, 2, 2])}
    return make_model(nodes, {"input": ["N", 3, "H", "W"]}, {"map": ["N", 9, "P", "Q"], "scores": ["N", 5]}, values)


class Pictures(quantization.CalibrationDataReader):
    def __init__(self):
        self.feeds = iter([{"input": random(2, 3, 20, 20)}])

    def get_next(self):
        return next(self.feeds, None)


FORMS = ["pairs", "signed pairs", "qlinear", "dynamic"]


def quantized_network(form, tmp_path):
    source, path = save(float_network(), tmp_path / "float.onnx"), tmp_path / "quantized.onnx"
    if form == "dynamic":
        quantization.quantize_dynamic(source, path, weight_type=quantization.QuantType.QUInt8)
    else:
        layout = quantization.QuantFormat.QOperator if form == "qlinear" else quantization.QuantFormat.QDQ
        kind = quantization.QuantType.QInt8 if form == "signed pairs" else quantization.QuantType.QUInt8
        quantization.quantize_static(
            source, path, Pictures(), layout, activation_type=kind, per_channel=True, reduce_range=True
        )
    return path


@pytest.mark.parametrize("form", FORMS)
def test_tiles_give_the_whole_runs_levels(form, tmp_path):
    path, x = quantized_network(form, tmp_path), random(1, 3, 151, 170)
    whole = anysize.load(path)
    for share in (4, 15):
        got = anysize.load(path, tiled=True, memory_limit=whole.memory_needed(x.shape) // share).run(x)
        for name, want in whole.run(x).items():
            assert np.abs(got[name] - want).max() <= 1e-4 * np.abs(want).max()


@pytest.mark.parametrize("form", FORMS)
def test_what_onnxruntime_quantizes_runs_on_integers(form, tmp_path):
    path = quantized_network(form, tmp_path)
    engine, oracle = anysize.load(path), OnnxRuntime(path, optimize=False)
    for shape in [(1, 3, 24, 20), (2, 3, 7, 33), (1, 3, 1, 1)]:
        got, want = engine.run(random(*shape)), oracle.run(random(*shape))
        for name in want:
            # A value that tips by one step moves the few that are computed from it.
            assert np.linalg.norm(got[name] - want[name]) <= 2e-3 * np.linalg.norm(want[name])


def test_resize_between_pairs_rounds_to_even():
    nodes = [
        node("DequantizeLinear", "x scale", "real"),
        node(
            "Resize", ["real", "", "", "size"], "grown", mode="linear", coordinate_transformation_mode="align_corners"
        ),
        node("QuantizeLinear", "grown scale", "y"),
    ]
    x = np.arange(4, dtype=np.uint8).reshape(1, 1, 1, 4)
    model = make_model(nodes, {"x": x}, ["y"], {"scale": np.float32(0.1), "size": [1, 1, 1, 7]})
    assert_matches(anysize.load(model.SerializeToString()).run(x)["y"].ravel(), np.uint8([0, 0, 1, 2, 2, 2, 3]))
