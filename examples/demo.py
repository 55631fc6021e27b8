"""demo.py FOLDER: makes a small network and some pictures, and runs one engine on them all.

The network finds edges at two scales. Like a U-Net, it grows its coarse branch back to whatever size the picture has.
"""

import shlex
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

import anysize

SIZES = [(240, 320), (333, 517), (1080, 1920)]


def edge_network() -> onnx.ModelProto:
    sobel = np.array([[1, 0, -1], [2, 0, -2], [1, 0, -1]], np.float32) / 12
    slopes = np.stack([sobel, -sobel, sobel.T, -sobel.T])[:, None].repeat(3, axis=1)
    weights = {"slopes": slopes, "mix": np.full((1, 8, 1, 1), 0.5, np.float32)}
    nodes = [
        helper.make_node("Conv", ["image", "slopes"], ["fine"], pads=[1] * 4),
        helper.make_node("AveragePool", ["image"], ["half"], kernel_shape=[2, 2], strides=[2, 2]),
        helper.make_node("Conv", ["half", "slopes"], ["coarse"], pads=[1] * 4),
        helper.make_node("Shape", ["fine"], ["size"]),
        helper.make_node("Resize", ["coarse", "", "", "size"], ["grown"], mode="linear"),
        helper.make_node("Concat", ["fine", "grown"], ["both"], axis=1),
        helper.make_node("Relu", ["both"], ["rising"]),
        helper.make_node("Conv", ["rising", "mix"], ["edges"]),
        helper.make_node("MaxPool", ["edges"], ["thumbnail"], kernel_shape=[8, 8], strides=[8, 8]),
    ]
    graph = helper.make_graph(
        nodes,
        "edges",
        [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, ["N", 3, "H", "W"])],
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None] * 4) for name in ("edges", "thumbnail")],
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def picture(height: int, width: int) -> np.ndarray:
    """A disc and a square on black."""
    y, x = np.ogrid[0 : 1 : height * 1j, 0 : 1 : width * 1j]
    disc = np.hypot((x - 0.3) / 0.2, (y - 0.5) / 0.36) < 1
    square = (abs(x - 0.75) < 0.14) & (abs(y - 0.5) < 0.25)
    return np.stack([disc, disc | square, square])[None].astype(np.float32)


def draw(heat: np.ndarray, rows: int = 12, columns: int = 56) -> None:
    for band in np.array_split(heat, rows):
        print("  " + "".join("#" if cell.max() > 0.1 else " " for cell in np.array_split(band, columns, axis=1)))


def command(folder: Path, *arguments: str) -> None:
    print(f"\n$ anysize {shlex.join(arguments)}", flush=True)
    subprocess.run(["anysize", *arguments], cwd=folder, check=True)


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(edge_network(), folder / "edges.onnx")
    files = [f"{height}x{width}.npy" for height, width in SIZES]
    for file, size in zip(files, SIZES, strict=True):
        np.save(folder / file, picture(*size))

    command(folder, "build", "edges.onnx", "-o", "edges.engine")
    command(folder, "run", "edges.engine", *files, "-o", "out")

    print('\n>>> anysize.load("edges.engine").run(image)')
    engine, image = anysize.load(folder / "edges.engine"), picture(479, 853)
    start = time.perf_counter()
    edges = engine.run(image)["edges"]
    print(f"{image.shape} -> {edges.shape} ({(time.perf_counter() - start) * 1e3:.2f} ms)")
    draw(edges[0, 0])
    print(f"The files are in {folder}.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
