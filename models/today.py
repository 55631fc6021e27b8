"""Models that people run today, built by their own packages with seeded weights, and exported as their users do.

`python today.py DIR [NAME...]` writes NAME.onnx with free height and width. It needs torchvision, timm, transformers,
spandrel and ultralytics, and downloads nothing.
"""

import importlib
import os
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false")


class Call(nn.Module):
    """Gives a network one input and one output."""

    def __init__(self, net: nn.Module, call: Callable[[nn.Module, Tensor], Tensor]) -> None:
        super().__init__()
        self.net, self.call = net, call

    def forward(self, x: Tensor) -> Tensor:
        return self.call(self.net, x)


def from_ultralytics(config: str) -> nn.Module:
    import ultralytics

    net = (ultralytics.RTDETR if "detr" in config else ultralytics.YOLO)(config).model
    for layer in net.modules():
        if hasattr(layer, "dynamic"):
            layer.dynamic, layer.export, layer.format = True, True, "onnx"
    return net


def from_transformers(name: str, output: str, **settings: Any) -> nn.Module:
    kind = getattr(importlib.import_module("transformers"), name)
    return Call(kind(kind.config_class(**settings)), lambda net, x: getattr(net(x), output))


def from_spandrel(name: str, **settings: Any) -> nn.Module:
    return getattr(importlib.import_module(f"spandrel.architectures.{name}"), name)(**settings)


def from_timm(name: str) -> nn.Module:
    return importlib.import_module("timm").create_model(name)


def raft() -> nn.Module:
    from torchvision.models.optical_flow import raft_small

    return Call(raft_small(), lambda net, x: net(x, x.flip(3), num_flow_updates=4)[-1])


@dataclass(frozen=True)
class Entry:
    build: Callable[[], nn.Module]
    example_side: int
    sides: tuple[int, int, int]  # low, high and step of the sides that a benchmark draws


VIT_SMALL = {"hidden_size": 384, "num_attention_heads": 6, "image_size": 518, "patch_size": 14}
NAFNET = {"width": 16, "middle_blk_num": 1, "enc_blk_nums": [1, 1, 1, 2], "dec_blk_nums": [1, 1, 1, 1]}
SWINIR = {"embed_dim": 60, "depths": [2, 2], "num_heads": [6, 6], "window_size": 8, "mlp_ratio": 2, "upscale": 2}
TODAY = {
    "yolo11n": Entry(lambda: from_ultralytics("yolo11n.yaml"), 320, (320, 800, 32)),
    "rtdetr_l": Entry(lambda: from_ultralytics("rtdetr-l.yaml"), 320, (320, 512, 32)),
    "dinov2_s": Entry(lambda: from_transformers("Dinov2Model", "last_hidden_state", **VIT_SMALL), 224, (224, 518, 14)),
    "segformer_b0": Entry(lambda: from_transformers("SegformerForSemanticSegmentation", "logits"), 256, (256, 768, 32)),
    "convnext_t": Entry(lambda: from_timm("convnext_tiny"), 224, (224, 448, 32)),
    "efficientnet_b0": Entry(lambda: from_timm("efficientnet_b0"), 224, (224, 512, 1)),
    "esrgan_compact": Entry(lambda: from_spandrel("Compact", num_conv=16, upscale=4), 64, (128, 256, 1)),
    "esrgan_23": Entry(lambda: from_spandrel("ESRGAN", num_blocks=23), 16, (32, 96, 1)),
    "nafnet": Entry(lambda: from_spandrel("NAFNet", **NAFNET), 128, (256, 512, 16)),
    "swinir_light": Entry(lambda: from_spandrel("SwinIR", upsampler="pixelshuffledirect", **SWINIR), 72, (80, 160, 8)),
    "raft_small": Entry(raft, 128, (192, 384, 8)),
}


def load(name: str) -> nn.Module:
    """Builds a model, the same on every call."""
    torch.manual_seed(0)
    entry = TODAY[name]
    model = entry.build().eval()
    norms = [layer for layer in model.modules() if isinstance(layer, nn.BatchNorm2d)]
    for layer in norms:  # as in zoo.py, so that the signal survives to the output
        layer.train().momentum = None
        nn.init.uniform_(layer.weight, 0.4, 0.8)
        nn.init.uniform_(layer.bias, 0.0, 0.5)
    if norms:
        with torch.no_grad():
            model(torch.rand(2, 3, entry.example_side, entry.example_side))
    return model.eval()


def export(name: str, path: Path) -> None:
    model, side = load(name), TODAY[name].example_side
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            model,
            (torch.rand(1, 3, side, side),),
            path,
            input_names=["input"],
            dynamic_axes={"input": {2: "H", 3: "W"}},
            opset_version=17,
            dynamo=False,
        )


if __name__ == "__main__":
    out = Path(sys.argv[1])
    out.mkdir(parents=True, exist_ok=True)
    for chosen in sys.argv[2:] or TODAY:
        export(chosen, out / f"{chosen}.onnx")
