"""The whole networks that are tested and timed on a GPU."""

import importlib.util
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Network:
    script: str | None  # under models/; None for a trained model under ANYSIZE_TEST_DATA
    needs: tuple[str, ...] = ("torch", "torchvision")
    multiple: int = 1  # of which its sides must be

    def missing_packages(self) -> list[str]:
        return [package for package in self.needs if importlib.util.find_spec(package) is None]


NETWORKS = {
    "mobilenet_v2": Network("zoo.py"),
    "resnet50": Network("zoo.py"),
    "lraspp": Network("zoo.py"),
    "skip_unet": Network("zoo.py"),
    "craft": Network("zoo.py"),
    "ppocrv4_det_dynamic": Network(None, needs=(), multiple=32),
    "yolo11n": Network("today.py", ("torch", "ultralytics", "cv2"), multiple=32),
    "dinov2_s": Network("today.py", ("torch", "transformers"), multiple=14),
    "segformer_b0": Network("today.py", ("torch", "transformers"), multiple=32),
}
EXPORTED = [name for name, network in NETWORKS.items() if network.script]
CONVOLUTIONAL = [name for name, network in NETWORKS.items() if network.script == "zoo.py"]


def path_of(name: str) -> Path:
    """Exports it on first use."""
    # Imported late, so that the script which runs the stages needs only the standard library.
    from tests.support.data import real_model, zoo_model

    script = NETWORKS[name].script
    return zoo_model(name, script=script) if script else real_model(name)
