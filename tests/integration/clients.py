"""Runs three libraries that were written for onnxruntime, unedited, on the models that test_clients.py made.

    python clients.py FOLDER RUNTIME...

For each runtime (anysize, onnxruntime or plugin), it pickles what each gave, or the class of what it raised, to
FOLDER/RUNTIME.pickle.
"""

import importlib
import multiprocessing
import os
import pickle
import sys
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image

# The libraries import these for work that has nothing to do with the runtime, such as matting, PDF and plots. They are
# large, and one compiles itself for half a minute on import, so they are not installed.
UNUSED = """
    anyascii defusedxml defusedxml.ElementTree langdetect matplotlib matplotlib.figure matplotlib.patches
    matplotlib.pyplot pooch pymatting pymatting.alpha.estimate_alpha_cf pymatting.foreground.estimate_foreground_ml
    pymatting.util.util pypdfium2 rapidfuzz rapidfuzz.distance skimage skimage.morphology
"""


def onnxtr(folder, name, picture):
    from onnxtr.models import db_mobilenet_v3_large, detection_predictor

    predictor = detection_predictor(db_mobilenet_v3_large(str(folder / f"{name}.onnx")))
    (boxes,), (heat,) = predictor([picture], return_maps=True)
    return {"boxes": boxes, "heat": heat}


def rembg(folder, name, picture):
    from rembg import new_session, remove

    return {"cut": remove(picture, session=new_session("u2net_custom", model_path=str(folder / f"{name}.onnx")))}


def ultralytics(folder, name, picture):
    from ultralytics import YOLO

    model = YOLO(folder / f"{name}.onnx", task="detect")
    results = [model(each, verbose=False)[0] for each in (picture, picture[:50])]
    return {f"{result.names[1]} {i}": result.boxes.data.numpy() for i, result in enumerate(results)}


def outcome(client, *arguments):
    try:
        return client(*arguments)
    except Exception as error:
        # A handler catches our own subclasses of ONNX Runtime's errors by their base.
        return next(kind.__name__ for kind in type(error).__mro__ if kind.__name__ != "EmptyModel")


def run_all(runtime, folder):
    if runtime == "plugin":
        os.environ["ANYSIZE_DUMP"] = str(folder / "plans")
        importlib.import_module("anysize.provider").install()
    else:
        sys.modules["onnxruntime"] = importlib.import_module(runtime)
    picture = np.array(Image.open(folder / "picture.png"))
    sound = {onnxtr: ["mask", "mask_of_one"], rembg: ["small_mask"], ultralytics: ["boxes", "boxes_fixed"]}
    results = {
        (client.__name__, name): outcome(client, folder, name, picture)
        for client, names in sound.items()
        for name in [*names, "absent", "empty", "cut", "unknown", "grey"]
    }
    (folder / f"{runtime}.pickle").write_bytes(pickle.dumps(results))


if __name__ == "__main__":
    # Importing takes most of the time, so what does not import onnxruntime is imported once, before the forks.
    for shared in ["torchvision", "scipy.cluster.hierarchy", "scipy.ndimage", "ultralytics.models.yolo"]:
        importlib.import_module(shared)
    sys.modules.update({name: mock.MagicMock() for name in UNUSED.split()})
    assert "onnxruntime" not in sys.modules
    for runtime in sys.argv[2:]:
        process = multiprocessing.get_context("fork").Process(target=run_all, args=(runtime, Path(sys.argv[1])))
        process.start()
        process.join()
        assert process.exitcode == 0
