"""OnnxTR, rembg and Ultralytics give the same results through anysize or its plugin, and fail in the same ways."""

import pickle
from pathlib import Path

import numpy as np
import onnx
from PIL import Image

from tests.support.command import run_python
from tests.support.matching import assert_matches
from tests.support.models import make_model, node, random, save
from tests.support.offline import offline
from tests.support.provider import is_built


def mask(batch="batch_size", channels=3, side=1024):
    """Bright where the picture is."""
    nodes = [node("Conv", "input w", "logits", pads=[1] * 4)]
    weights = {"w": np.abs(random(1, channels, 3, 3))}
    return make_model(nodes, {"input": [batch, channels, side, side]}, ["logits"], weights)


def boxes(shape):
    """A head of YOLOv8's form, with two classes: [batch, 4 + 2, anchors]."""
    nodes = [
        node("Conv", "images w", "cells", strides=[16, 16]),
        node("Sigmoid", "cells", "unit"),
        node("Reshape", "unit rows", "anchors"),
        node("Mul", "anchors scales", "output0"),
    ]
    weights = {
        "w": random(6, 3, 16, 16) / 16,
        "rows": [0, 6, -1],
        "scales": np.float32([[96], [64], [20], [20], [1], [1]]),
    }
    model = make_model(nodes, {"images": shape}, ["output0"], weights)
    notes = {"task": "detect", "stride": "32", "batch": "1", "imgsz": "[64, 96]", "names": "{0: 'cat', 1: 'dog'}"}
    onnx.helper.set_model_props(model, notes | {"args": str({"dynamic": shape[0] != 1})})
    return model


def make_files(folder):
    picture = np.random.default_rng(0).integers(0, 40, (90, 120, 3), np.uint8)
    picture[20:40, 10:70] += 200
    picture[60:80, 50:110] += 180
    Image.fromarray(picture).save(folder / "picture.png")
    models = {
        "mask": mask(),
        "mask_of_one": mask(batch=1),
        "small_mask": mask(side=320),
        "boxes": boxes(["batch", 3, "height", "width"]),
        "boxes_fixed": boxes([1, 3, 64, 96]),
        "grey": mask(channels=1),
        "unknown": make_model([node("Warp", "x", "y")], {"x": [1, 3, 64, 64]}, ["y"]),
    }
    for name, model in models.items():
        save(model, folder / f"{name}.onnx")
    (folder / "empty.onnx").write_bytes(b"")
    (folder / "cut.onnx").write_bytes((folder / "boxes.onnx").read_bytes()[:5000])


def run_clients(folder, runtimes):
    environment = {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": str(folder)}
    environment |= {"U2NET_HOME": str(folder), "ORT_DISABLE_TELEMETRY": "1"}
    run_python(Path(__file__).with_name("clients.py"), folder, *runtimes, env=environment, prefix=offline(), cwd=folder)
    return [pickle.loads((folder / f"{runtime}.pickle").read_bytes()) for runtime in runtimes]


def assert_alike(got, want):
    failures = [{case: kind for case, kind in each.items() if isinstance(kind, str)} for each in (got, want)]
    assert failures[0] == failures[1] and failures[0]["ultralytics", "cut"] == "TypeError"
    assert {name for _, name in failures[1]} == {"absent", "empty", "cut", "unknown", "grey"}

    assert np.abs(got["rembg", "small_mask"]["cut"].astype(int) - want["rembg", "small_mask"]["cut"]).max() <= 1
    for case in want.keys() - failures[1].keys() - {("rembg", "small_mask")}:
        assert all(array.size for array in want[case].values())
        assert_matches(got[case], want[case])


def test_each_library_runs_unedited(tmp_path):
    make_files(tmp_path)
    want, *others = run_clients(tmp_path, ["onnxruntime", "anysize", *(["plugin"] if is_built() else [])])
    for got in others:
        assert_alike(got, want)
    if is_built():
        # Of the five sound models, and the grey one in each library.
        assert sum("Conv" in plan.read_text() for plan in tmp_path.glob("plans/*-plan.txt")) >= 8
