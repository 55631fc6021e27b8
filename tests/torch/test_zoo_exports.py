"""Every module of the zoo, unedited, exported once and run at twenty sizes."""

import functools
import random

import numpy as np
import onnx
import pytest
import torch

from models import zoo
from tests.support.matching import OnnxRuntime, mismatch
from tests.torch.exporting import Exported, picture, within

COMPARISONS = {"longest_side": within(1e-3), "quantized_resize": within(0)}


@functools.cache
def small_export(name):
    return Exported(zoo.load(name), picture(*zoo.ZOO[name].example))


# The entries that name an opset are the same modules as those that do not.
@pytest.mark.parametrize("name", [name for name in zoo.ZOO if "opset" not in name])
def test_matches_at_twenty_sizes(name):
    entry, draw = zoo.ZOO[name], random.Random(name)
    if name in COMPARISONS:
        exported, sides = small_export(name), entry.sides
    else:  # small, to be quick; every remainder by the network's stride still occurs
        exported, sides = Exported(zoo.load(name), picture(96, 96)), (32, 112)
    for number in range(20):
        x = picture(1 + (number == 0), entry.example[1], draw.randint(*sides), draw.randint(*sides))
        exported.check(x, compare=COMPARISONS.get(name, mismatch))


@pytest.mark.parametrize(
    ("size", "result"),
    [((2048, 2000), (1024, 1000)), ((300, 700), (438, 1024)), ((49, 20), (1023, 417)), ((4093, 1025), (1024, 256))],
)
def test_longest_side(size, result):
    exported = small_export("longest_side")
    assert exported.engine.run(picture(*size))["output"].shape == (1, 3, *result)
    exported.check(picture(*size), compare=within(1e-3))


def test_longest_side_has_pytorchs_shape_for_every_longer_side():
    exported, draw = small_export("longest_side"), random.Random(0)
    # ONNX Runtime cannot give a shape without the pixels, so it gives the scales, from an input with no batch.
    (resize,) = [node for node in exported.model.graph.node if node.op_type == "Resize"]
    scales_only = onnx.ModelProto()
    scales_only.CopyFrom(exported.model)
    scales_only.graph.output[0].CopyFrom(
        onnx.helper.make_tensor_value_info(resize.input[2], onnx.TensorProto.FLOAT, [4])
    )
    scales_only.graph.node.remove(resize)
    onnxruntime = OnnxRuntime(scales_only)
    for longer in range(1, 4097):
        size = (longer, draw.randint(longer // 1000 + 1, longer))[:: draw.choice([1, -1])]
        want = tuple(int(length * (1024 / longer)) for length in size)
        if longer % 49 == 0:
            assert exported.module(torch.empty(0, 3, *size)).shape[2:] == want
        assert exported.engine.output_shapes((1, 3, *size))["output"][2:] == want
        (scales,) = onnxruntime.run(np.empty((0, 3, *size), np.float32)).values()
        for width in (np.float32, np.float64):  # runtimes multiply in one or the other
            assert tuple(np.floor(np.array(size, width) * scales[2:].astype(width))) == want


def test_quantized_resize():
    exported, x = small_export("quantized_resize"), picture(1, 256, 10, 10)
    assert exported.engine.run(x)["output"].shape == (1, 256, 20, 20)
    exported.check(x, compare=within(0))
    exported.check(picture(1, 256, 3, 301), compare=within(0))
