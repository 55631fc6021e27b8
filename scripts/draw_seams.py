"""draw_seams.py FILE: draws the picture of docs/tiling.md, of hand-made tiles' seams beside an exact tiled run.

The network is like those for style transfer, with convolutions and instance norms. Its weights are seeded noise.
"""

import itertools
import sys

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from PIL import Image, ImageDraw, ImageFont

import anysize

SIDE = 768
TILE = 256
OVERLAP = 32
PANEL = 300
MEMORY_LIMIT = 8 << 20


def stylizer() -> bytes:
    random = np.random.default_rng(5)
    nodes, weights = [], {}
    layers = list(itertools.pairwise([3, 16, 16, 3]))
    for i, (taken, given) in enumerate(layers):
        weights[f"w{i}"] = random.standard_normal((given, taken, 3, 3))
        weights[f"scale{i}"], weights[f"shift{i}"] = np.ones(given), np.zeros(given)
        nodes += [
            helper.make_node("Conv", [f"x{i}", f"w{i}"], [f"sum{i}"], pads=[1] * 4),
            helper.make_node("InstanceNormalization", [f"sum{i}", f"scale{i}", f"shift{i}"], [f"norm{i}"]),
            helper.make_node("Sigmoid" if given == 3 else "Tanh", [f"norm{i}"], [f"x{i + 1}"]),
        ]
    graph = helper.make_graph(
        nodes,
        "stylizer",
        [helper.make_tensor_value_info("x0", TensorProto.FLOAT, [1, 3, "H", "W"])],
        [helper.make_tensor_value_info(f"x{len(layers)}", TensorProto.FLOAT, [1, 3, "H", "W"])],
        [numpy_helper.from_array(array.astype(np.float32), name) for name, array in weights.items()],
    )
    return bytes(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
    )


def landscape() -> NDArray[np.uint8]:
    down, across = np.mgrid[:SIDE, :SIDE] / SIDE
    pixels = np.array([60, 120, 210]) + down[..., None] * np.array([300, 150, -40])
    pixels[np.hypot(across - 0.68, down - 0.3) < 0.13] = 255, 225, 120
    for i, colour in enumerate([(110, 120, 160), (70, 120, 110), (40, 90, 50)]):
        ridge = 0.52 + 0.15 * i + 0.06 * np.sin((7 - i) * across + 2 * i) + 0.015 * np.sin(23 * across + i)
        pixels = np.where((down > ridge)[..., None], np.array(colour) * (1.2 - 1.5 * (down - ridge))[..., None], pixels)
    picture: NDArray[np.uint8] = pixels.clip(0, 255).astype(np.uint8)
    return picture


def stylized(engine: anysize.Engine, picture: NDArray[np.uint8]) -> NDArray[np.float32]:
    (result,) = engine.run(picture).values()
    return result.squeeze(0).transpose(1, 2, 0)


def tiled_by_hand(engine: anysize.Engine, picture: NDArray[np.uint8]) -> NDArray[np.float32]:
    result = np.empty(picture.shape, np.float32)
    for y, x in itertools.product(range(0, SIDE, TILE), repeat=2):
        top, left = max(y - OVERLAP, 0), max(x - OVERLAP, 0)
        tile = stylized(engine, picture[top : y + TILE + OVERLAP, left : x + TILE + OVERLAP])
        result[y : y + TILE, x : x + TILE] = tile[y - top :, x - left :][:TILE, :TILE]
    return result


def side_by_side(panels: dict[str, NDArray[np.floating]]) -> Image.Image:
    gap, caption = 10, 26
    sheet = Image.new("RGB", (len(panels) * (PANEL + gap) - gap, PANEL + caption), "white")
    for i, (title, values) in enumerate(panels.items()):
        left = i * (PANEL + gap)
        sheet.paste(Image.fromarray((values * 255).round().astype(np.uint8)).resize((PANEL, PANEL)), (left, 0))
        middle = left + PANEL / 2, PANEL + caption / 2
        ImageDraw.Draw(sheet).text(middle, title, "black", ImageFont.load_default(15), anchor="mm")
    return sheet


def main(file: str) -> None:
    picture = landscape()
    whole = anysize.load(stylizer(), fit="none")
    tiled = anysize.load(stylizer(), fit="none", tiled=True, memory_limit=MEMORY_LIMIT)
    results = {
        f"Tiles cut by hand, overlapping by {OVERLAP}": tiled_by_hand(whole, picture),
        "tiled=True": stylized(tiled, picture),
    }
    print(f"A whole run needs {whole.memory_needed(picture.shape) >> 20} MiB, and the limit is {MEMORY_LIMIT >> 20}.")
    for title, result in results.items():
        print(f"{title}: differs from the whole run by up to {np.abs(result - stylized(whole, picture)).max():.1g}")
    side_by_side({"The picture": picture / 255, **results}).save(file, optimize=True)


if __name__ == "__main__":
    main(sys.argv[1])
