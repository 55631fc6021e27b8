"""A small model that must run in pieces, and a store that can only be sliced."""

import numpy as np

import anysize
from tests.support.models import make_model, node, random

LIMIT = 4 << 20
SHAPE = (1, 3, 301, 403)
MASK_SHAPE = (1, 2, 301, 403)


def segmenter():
    """'image' gives 'mask', [N, 2, H, W]. At SHAPE it needs several times LIMIT."""
    nodes = [
        node("Conv", "image w1", "wide", pads=[1] * 4),
        node("Sigmoid", "wide", "gate"),
        node("Conv", "gate w2", "deep", pads=[2] * 4, dilations=[2, 2]),
        node("Concat", "wide deep", "both", axis=1),
        node("Conv", "both w3", "mask"),
    ]
    weights = {"w1": random(16, 3, 3, 3) / 5, "w2": random(16, 16, 3, 3) / 12, "w3": random(2, 32, 1, 1) / 6}
    return make_model(nodes, {"image": ["N", 3, "H", "W"]}, ["mask"], weights).SerializeToString()


def tiled_engine(**options):
    return anysize.load(segmenter(), tiled=True, memory_limit=LIMIT, **options)


def assert_is_the_whole_run(mask, image, **options):
    __tracebackhide__ = True
    want = anysize.load(segmenter(), **options).run(np.array(image))["mask"]
    np.testing.assert_allclose(mask, want, rtol=0, atol=1e-4 * np.abs(want).max())


class Store:
    """It has no more than a tiled run may ask for, and notes the pieces."""

    def __init__(self, array):
        self.array, self.shape, self.dtype = array, array.shape, array.dtype
        self.pieces = []

    def __getitem__(self, box):
        self.pieces.append((box, self.array[box]))
        return self.array[box]

    def __setitem__(self, box, piece):
        self.pieces.append((box, piece))
        self.array[box] = piece
