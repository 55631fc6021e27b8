"""Times RapidOCR, rembg and Ultralytics' predictor, unedited, with and without `python -m anysize.provider`.

The times are of whole calls, with each library's own work on the picture. RapidOCR has its own trained models. The
other two are given networks from models/, with seeded weights. The pictures are those of ANYSIZE_TEST_DATA.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image

from benchmarks import BUILD, ROOT, cases
from tests.integration.clients import UNUSED

Call = Callable[[Image.Image], object]


def rapidocr(model: Path | None) -> Call:
    reader = import_module("rapidocr").RapidOCR(params={"Global.log_level": "warning"})
    return lambda picture: reader(np.asarray(picture))


def rembg(model: Path | None) -> Call:
    library = import_module("rembg")
    session = library.new_session("u2net_custom", model_path=str(model))
    return lambda picture: library.remove(picture, session=session)


def ultralytics(model: Path | None) -> Call:
    predictor = import_module("ultralytics").YOLO(model, task="detect")
    # Seeded weights would pass thousands of boxes on to the suppression of overlaps.
    return lambda picture: predictor(picture, conf=0.9, verbose=False)


# How each is set up, its model and its picture.
LIBRARIES: dict[str, tuple[Callable[[Path | None], Call], str | None, str]] = {
    "RapidOCR": (rapidocr, None, "page.png"),
    "rembg": (rembg, "skip_unet", "astronaut.png"),
    "Ultralytics": (ultralytics, "yolo11n", "coffee.png"),
}


def model_path(library: str, folder: Path) -> Path | None:
    name = LIBRARIES[library][1]
    case = cases.find(name, folder) if name else None
    return case.path.resolve() if case else None


def time_here(library: str, arguments: argparse.Namespace) -> float:
    """The median milliseconds of a call, after the first."""
    sys.modules.update({name: mock.MagicMock() for name in UNUSED.split()})
    set_up, _, photo = LIBRARIES[library]
    call = set_up(model_path(library, arguments.models))
    picture = Image.open(Path(os.environ["ANYSIZE_TEST_DATA"], "photos", photo)).convert("RGB")
    seconds = []
    for _ in range(1 + arguments.calls):
        start = time.perf_counter()
        call(picture)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[1:]) * 1e3


def time_in_a_process(library: str, launcher: list[str], arguments: argparse.Namespace) -> float:
    command = [sys.executable, *launcher, "-m", "benchmarks.libraries", "--here", library]
    command += ["--calls", str(arguments.calls), "--models", str(arguments.models.resolve())]
    with tempfile.TemporaryDirectory() as settings:
        environment = {
            "YOLO_AUTOINSTALL": "false",
            "YOLO_CONFIG_DIR": settings,
            "U2NET_HOME": str(arguments.models.resolve()),
        }
        printed = subprocess.check_output(command, cwd=ROOT, env=os.environ | environment, text=True)
    return float(printed.split()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.libraries", description=__doc__)
    parser.add_argument("--models", type=Path, default=BUILD / "models", help="where exports are kept")
    parser.add_argument("--calls", type=int, default=7)
    parser.add_argument("--rounds", type=int, default=2, help="processes of each; the best counts")
    parser.add_argument("--here", choices=LIBRARIES, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if "ANYSIZE_TEST_DATA" not in os.environ:
        parser.error("set ANYSIZE_TEST_DATA to the folder that has photos/")
    if arguments.here:
        print(time_here(arguments.here, arguments))
        return

    print("| Library, ms | Model | alone | with the plugin | speed |")
    print("| --- " * 5 + "|")
    for library, (_, model, _) in LIBRARIES.items():
        model_path(library, arguments.models)
        launchers: list[list[str]] = [[], ["-m", "anysize.provider"]]
        rounds = [[time_in_a_process(library, each, arguments) for each in launchers] for _ in range(arguments.rounds)]
        alone, helped = map(min, zip(*rounds, strict=True))
        name = f"`{model}`" if model else "its own three"
        print(f"| {library} | {name} | {alone:.0f} | {helped:.0f} | {alone / helped:.2f} |", flush=True)


if __name__ == "__main__":
    main()
