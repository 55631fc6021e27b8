"""demo.py FOLDER: a model that was exported at one size fails at another, is checked and repaired, and runs on three.
The largest then runs again in tiles.

The network finds edges at two scales. Like a U-Net, it grows its coarse branch back to the size of the fine one.
"""

import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from PIL import Image, ImageDraw

SIZES = {"large": (1080, 1920), "odd": (333, 517), "tall": (320, 240)}
ROWS = 6


def edge_network(height: int, width: int) -> onnx.ModelProto:
    """As a tracer writes it: the size is a constant in the input, and again in the Resize."""
    sobel = np.array([[1, 0, -1], [2, 0, -2], [1, 0, -1]], np.float32) / 12
    weights = {
        "slopes": np.stack([sobel, -sobel, sobel.T, -sobel.T])[:, None].repeat(3, axis=1),
        "size": np.array([1, 4, height, width]),
        "mix": np.full((1, 8, 1, 1), 0.5, np.float32),
    }
    nodes = [
        helper.make_node("Conv", ["image", "slopes"], ["fine"], pads=[1] * 4),
        helper.make_node("AveragePool", ["image"], ["half"], kernel_shape=[2, 2], strides=[2, 2]),
        helper.make_node("Conv", ["half", "slopes"], ["coarse"], pads=[1] * 4),
        helper.make_node("Resize", ["coarse", "", "", "size"], ["grow"], mode="linear"),
        helper.make_node("Concat", ["fine", "grow"], ["join"], axis=1),
        helper.make_node("Relu", ["join"], ["rising"]),
        helper.make_node("Conv", ["rising", "mix"], ["edges"]),
    ]
    graph = helper.make_graph(
        nodes,
        "edges",
        [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, [1, 3, height, width])],
        [helper.make_tensor_value_info("edges", onnx.TensorProto.FLOAT, [1, 1, height, width])],
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def picture(height: int, width: int, corners: int) -> Image.Image:
    image = Image.new("RGB", (width, height))
    ImageDraw.Draw(image).regular_polygon((width / 2, height / 2, 0.46 * min(height, width)), corners, fill="orange")
    return image


def sketch(edges: np.ndarray) -> list[str]:
    """In letters, which are twice as high as wide."""
    columns = round(2 * ROWS * edges.shape[1] / edges.shape[0])
    cells = [np.array_split(band, columns, axis=1) for band in np.array_split(edges, ROWS)]
    return ["".join("#" if cell.max() > 0.1 else "." for cell in row) for row in cells]


def step(folder: Path, story: str, line: str, status: int = 0) -> None:
    heading = f"# {story}\n$ {line}"
    print(f"\033[1m{heading}\033[0m" if sys.stdout.isatty() else heading)
    done = subprocess.run(shlex.split(line), cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    print(*filter(None, done.stdout.splitlines()), "", sep="\n")
    if done.returncode != status:
        sys.exit(f"That command ended with status {done.returncode}, and should have ended with {status}.")


def main(folder: Path) -> None:
    (folder / "pictures").mkdir(parents=True, exist_ok=True)
    onnx.save(edge_network(224, 224), folder / "fixed.onnx")
    for (name, size), corners in zip(SIZES.items(), (64, 3, 4), strict=True):
        picture(*size, corners).save(folder / f"pictures/{name}.png")

    step(
        folder,
        "A model exported at 224x224 fails at another size.",
        "anysize run fixed.onnx pictures/odd.png -o out",
        1,
    )
    step(folder, "check says why.", "anysize check fixed.onnx --html report.html", 1)
    step(folder, "unfreeze mends it.", "anysize unfreeze fixed.onnx -o dynamic.onnx")
    step(folder, "One engine takes every size.", "anysize build dynamic.onnx -o edges.engine")
    step(folder, "It runs three pictures, and draws the results.", "anysize run edges.engine pictures -o out --png")
    step(
        folder,
        "With little memory, it runs the large one in tiles.",
        "anysize run edges.engine pictures/large.png -o tiled --tiled --memory-limit 32M",
    )

    sketches = [sketch(np.load(folder / f"out/{name}.npz")["edges"][0, 0]) for name in SIZES]
    print(*("   ".join(row) for row in zip(*sketches, strict=True)), sep="\n")
    whole, tiled = (np.load(folder / name / "large.npz")["edges"] for name in ("out", "tiled"))
    difference = np.abs(tiled - whole).max()
    print(f"The tiled result differs from the whole one by {difference:.1g} at most. All files are in {folder}.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
