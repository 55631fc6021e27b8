"""Convolution and pooling, against ONNX Runtime."""

import numpy as np
import pytest

import anysize
from tests.support.matching import OnnxRuntime
from tests.support.models import make_model, node, random
from tests.support.operators import Draw, Fixed, compare, ints, onnx_reference, run, single


def window(draw, rank, dilates=True):
    """Attributes, and spatial lengths that the window fits."""
    kernel = draw.ints(rank, 1, 4)
    attributes = {"kernel_shape": kernel, "strides": [draw.int(1, min(k + 1, 3)) for k in kernel]}
    attributes["auto_pad"] = draw.pick("NOTSET", "NOTSET", "NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID")
    dilations = [1] * rank
    if attributes["auto_pad"] == "NOTSET":
        attributes["pads"] = [draw.int(0, k - 1) for k in kernel * 2]
        if dilates:
            attributes["dilations"] = dilations = draw.ints(rank, 1, 2)
    return attributes, [(k - 1) * d + draw.int(1, 7) for k, d in zip(kernel, dilations, strict=True)]


@pytest.mark.parametrize("seed", range(60))
def test_conv(seed):
    draw = Draw(seed)
    attributes, lengths = window(draw, draw.int(1, 3))
    group, depth, filters = draw.ints(3, 1, 3)
    weights = draw.normal(group * filters, depth, *attributes["kernel_shape"])
    inputs = [
        draw.normal(draw.int(1, 2), group * depth, *lengths),
        draw.pick(weights, Fixed(weights)),
        draw.pick(None, Fixed(draw.normal(group * filters))),
    ]
    compare("Conv", inputs, opset=draw.pick(7, 11, 22), group=group, **attributes)


@pytest.mark.parametrize("seed", range(60))
def test_conv_transpose(seed):
    draw = Draw(seed)
    attributes, lengths = window(draw, draw.int(1, 3))
    group, depth, filters = draw.ints(3, 1, 3)
    kernel, strides = attributes["kernel_shape"], attributes["strides"]
    if draw.int(0, 3) == 0:
        attributes.pop("pads", None)
        attributes["output_shape"] = [
            max((n - 1) * s + k - draw.int(0, 3), 1) for n, s, k in zip(lengths, strides, kernel, strict=True)
        ]
    elif draw.int(0, 1):
        attributes["output_padding"] = [draw.int(0, stride - 1) for stride in strides]
    inputs = [
        draw.normal(draw.int(1, 2), group * depth, *lengths),
        Fixed(draw.normal(group * depth, filters, *kernel)),
        draw.pick(None, Fixed(draw.normal(group * filters))),
    ]
    compare("ConvTranspose", inputs, opset=draw.pick(11, 22), group=group, **attributes)


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [("Relu", []), ("Tanh", []), ("LeakyRelu", [0.2]), ("Clip", [-1.0, 2.0]), ("HardSigmoid", [0.3, 0.4])],
)
def test_fused_conv(activation, parameters):
    inputs = [random(1, 3, 6, 7), Fixed(random(4, 3, 3, 3)), Fixed(random(4))]
    attributes = {"activation_params": parameters} if parameters else {}
    for residual in (None, random(1, 4, 4, 5)):
        compare("com.microsoft.FusedConv", [*inputs, residual], activation=activation, **attributes)


@pytest.mark.parametrize("seed", range(10))
def test_deform_conv(seed):
    draw = Draw(seed)
    group, offset_group, height, width = draw.pick(1, 2), draw.pick(1, 2), *draw.ints(2, 2, 4)
    inputs = [
        draw.normal(2, 4, height, width + 1),
        Fixed(draw.normal(2, 4 // group, 3, 2)),
        draw.uniform(-2, 2, 2, offset_group * 12, height, width),
        Fixed(draw.normal(2)),
        draw.uniform(0, 1, 2, offset_group * 6, height, width),
    ]
    compare("DeformConv", inputs, onnx_reference, group=group, offset_group=offset_group, pads=[1, 0, 1, 0])


@pytest.mark.parametrize("seed", range(60))
def test_max_pool(seed):
    draw = Draw(seed)
    attributes, lengths = window(draw, draw.int(1, 3))
    # ONNX Runtime crops the input where a stride exceeds the kernel.
    attributes["strides"] = list(map(min, attributes["strides"], attributes["kernel_shape"]))
    x = draw.pick(draw.normal(2, 3, *lengths), draw.integers(np.uint8, 1, 2, *lengths) | 1)
    ceil_mode = draw.int(0, 1) if "pads" in attributes else 0
    compare("MaxPool", [x], outputs=draw.int(1, 2), ceil_mode=ceil_mode, storage_order=draw.int(0, 1), **attributes)


@pytest.mark.parametrize("seed", range(60))
def test_average_and_lp_pool(seed):
    draw = Draw(seed)
    attributes, lengths = window(draw, draw.int(1, 3))
    attributes["strides"] = list(map(min, attributes["strides"], attributes["kernel_shape"]))
    attributes["ceil_mode"] = draw.int(0, 1) if "pads" in attributes else 0
    x = draw.normal(2, 3, *lengths)
    compare("AveragePool", [x], **attributes)
    compare("LpPool", [x], opset=18, p=draw.int(1, 3), **attributes)
    # ONNX Runtime miscounts pads that differ from each other, and the reference those that ceil_mode overhangs.
    compare("AveragePool", [x], onnx_reference, count_include_pad=1, **(attributes | {"ceil_mode": 0}))
    even = {"kernel_shape": [3] * len(lengths), "strides": [2] * len(lengths), "pads": [1, 1] * len(lengths)}
    compare("AveragePool", [x], count_include_pad=1, ceil_mode=1, **even)


@pytest.mark.parametrize("op", ["GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"])
@pytest.mark.parametrize("shape", [(2, 3, 5), (1, 4, 3, 7), (2, 2, 3, 1, 4)])
def test_global_pool(op, shape):
    compare(op, [random(*shape)], opset=7)


@pytest.mark.parametrize("shape", [None, (1, 2, 5, 7)])
def test_max_unpool(shape):
    pooling = {"kernel_shape": [2, 2], "strides": [2, 2]}
    model, feeds = single("MaxPool", [random(*(shape or (1, 2, 4, 6)))], outputs=2, **pooling)
    compare("MaxUnpool", [*OnnxRuntime(model).run(feeds).values(), *([ints(*shape)] if shape else [])], **pooling)


@pytest.mark.parametrize("seed", range(10))
def test_col2im(seed):
    draw = Draw(seed)
    attributes, lengths = window(draw, draw.int(2, 3))
    block = attributes.pop("kernel_shape")
    del attributes["auto_pad"]
    windows = run("MaxPool", [draw.normal(1, 1, *lengths)], kernel_shape=block, **attributes).size
    image = draw.pick(ints(*lengths), np.array(lengths))
    # ONNX Runtime misplaces the blocks of volumes.
    oracle = onnx_reference if len(block) == 3 else None
    compare("Col2Im", [draw.normal(1, 2 * int(np.prod(block)), windows), image, ints(*block)], oracle, **attributes)


@pytest.mark.parametrize("padding", [{"pads": [1] * 4}, {"auto_pad": "SAME_UPPER"}])
def test_same_padding_halves_every_size(padding):
    nodes = [node("Conv", "x w", "y", strides=[2, 2], **padding)]
    model = make_model(nodes, {"x": ["N", 3, "H", "W"]}, ["y"], {"w": random(4, 3, 3, 3)})
    engine = anysize.load(model.SerializeToString())
    assert engine.outputs[0].shape == ("N", 4, "ceil(H/2)", "ceil(W/2)")
    assert engine.run(random(1, 3, 1, 2))["y"].shape == (1, 4, 1, 1)


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({"strides": [0, 1]}, "strides is"),
        ({"strides": [1]}, "needs 2 values"),
        ({"pads": [-1, 0, 0, 0]}, "pads is"),
        ({"group": 0}, "group is 0"),
        ({"group": 2}, "gets 3 channels, but its weights are for 6"),
        ({"kernel_shape": [2, 2]}, "the weights hold a kernel of"),
        ({"dilations": [4, 1]}, "too short for its window of 9"),
    ],
)
def test_bad_conv_is_named(attributes, cause):
    with pytest.raises(anysize.Error, match=cause):
        run("Conv", [random(1, 3, 8, 8), Fixed(random(4, 3, 3, 3))], **attributes)
