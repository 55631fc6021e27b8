"""Exports public architectures at fixed sizes, as their users do, for unfreeze_survey.py.

`python -m benchmarks.survey_models FOLDER [NAME ...]` writes, for each architecture, two exports after onnxslim
(first.onnx and second.onnx) and PyTorch's own results at sizes that neither export has seen (expected.npz).
"""

import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxslim
import segmentation_models_pytorch as smp
import timm
import torch
import torchvision

Size = tuple[int, int, int]  # batch, height, width

ANY_SIZE = ((1, 97, 131), (2, 160, 96))
MULTIPLES_OF_32 = ((1, 96, 224), (2, 160, 96))
MULTIPLES_OF_64 = ((1, 192, 320), (2, 256, 192))


@dataclass(frozen=True)
class Architecture:
    build: Callable[[], torch.nn.Module]
    trials: tuple[Size, ...] = ANY_SIZE
    exports: tuple[Size, Size] = ((1, 128, 128), (1, 192, 160))
    dynamo: bool = False


def from_timm(name: str, trials: tuple[Size, ...] = ANY_SIZE, dynamo: bool = False, **options: Any) -> Architecture:
    exports = ((1, 256, 256), (1, 192, 384)) if trials is MULTIPLES_OF_64 else ((1, 224, 224), (1, 192, 160))
    return Architecture(lambda: timm.create_model(name, num_classes=10, **options), trials, exports, dynamo)


def from_smp(name: str, encoder: str = "mobilenet_v2", **options: Any) -> Architecture:
    return Architecture(
        lambda: getattr(smp, name)(encoder, encoder_weights=None, classes=3), MULTIPLES_OF_32, **options
    )


def from_torchvision(name: str, dynamo: bool = False, **options: Any) -> Architecture:
    return Architecture(lambda: torchvision.models.get_model(name, **options), dynamo=dynamo)


LARGE = ((1, 192, 192), (1, 384, 288))
ARCHITECTURES = {
    "shufflenet_v2": from_torchvision("shufflenet_v2_x0_5"),
    "squeezenet": from_torchvision("squeezenet1_1"),
    "deeplabv3_mobilenet": from_torchvision("deeplabv3_mobilenet_v3_large", weights_backbone=None),
    "lraspp_dynamo": from_torchvision("lraspp_mobilenet_v3_large", dynamo=True, weights_backbone=None),
    "shufflenet_dynamo": from_torchvision("shufflenet_v2_x0_5", dynamo=True),
    "convnextv2": from_timm("convnextv2_atto"),
    "tf_mobilenetv3": from_timm("tf_mobilenetv3_small_075"),
    "mobilevit": from_timm("mobilevit_xxs", MULTIPLES_OF_64),
    "mobilevitv2": from_timm("mobilevitv2_050", MULTIPLES_OF_64),
    "pvt_v2": from_timm("pvt_v2_b0"),
    "pvt_v2_dynamo": from_timm("pvt_v2_b0", dynamo=True),
    "efficientvit_b0": from_timm("efficientvit_b0"),
    "ghostnetv2": from_timm("ghostnetv2_100"),
    "poolformer": from_timm("poolformer_s12"),
    "resnest": from_timm("resnest14d"),
    "gcresnext": from_timm("gcresnext26ts"),
    "edgenext": from_timm("edgenext_xx_small"),
    "xcit": from_timm("xcit_nano_12_p16_224"),
    "twins_pcpvt": from_timm("twins_pcpvt_small", MULTIPLES_OF_32),
    "fastvit": from_timm("fastvit_sa12"),
    "swiftformer": from_timm("swiftformer_xs"),
    "davit": from_timm("davit_tiny"),
    "hrnet": from_timm("hrnet_w18_small", MULTIPLES_OF_32),
    "unet": from_smp("Unet"),
    "fpn": from_smp("FPN"),
    "pspnet": from_smp("PSPNet", exports=LARGE),
    "pan": Architecture(from_smp("PAN").build, MULTIPLES_OF_64, ((1, 256, 256), (1, 384, 128))),
    "manet": from_smp("MAnet", "resnet18"),
    "deeplabv3plus": from_smp("DeepLabV3Plus"),
    "upernet": from_smp("UPerNet", exports=((1, 192, 192), (1, 384, 192))),
    "segformer": from_smp("Segformer", "mit_b0"),
    "fpn_dynamo": from_smp("FPN", dynamo=True),
    "tf_efficientnet_lite0": from_timm("tf_efficientnet_lite0"),
    "skresnet18": from_timm("skresnet18"),
    "ecaresnet": from_timm("ecaresnet26t"),
    "inception_next": from_timm("inception_next_atto"),
    "mambaout": from_timm("mambaout_femto"),
    "caformer": from_timm("caformer_s18"),
    "focalnet": from_timm("focalnet_tiny_srf"),
    "repvit": from_timm("repvit_m0_9"),
    "nextvit": from_timm("nextvit_small", MULTIPLES_OF_64),
    "shvit": from_timm("shvit_s1"),
    "mobilenetv4_hybrid": from_timm("mobilenetv4_hybrid_medium"),
    "sequencer": from_timm("sequencer2d_s", layers=(1, 1, 1, 1)),
    "rexnet": from_timm("rexnet_100"),
    "resnetblur": from_timm("resnetblur18"),
    "nf_regnet": from_timm("nf_regnet_b0"),
    "tresnet": from_timm("tresnet_m", MULTIPLES_OF_32, layers=[1, 1, 1, 1]),
    "convnext_dynamo": from_timm("convnext_atto", dynamo=True),
    "mobilevit_dynamo": from_timm("mobilevit_xxs", MULTIPLES_OF_64, dynamo=True),
    "dla": from_timm("dla46_c", MULTIPLES_OF_32),
    "swin": Architecture(
        lambda: torchvision.models.SwinTransformer([4, 4], 32, [2, 2], [2, 4], [7, 7], num_classes=10),
        exports=((1, 224, 224), (1, 192, 160)),
    ),
    "googlenet": from_torchvision("googlenet", aux_logits=False, init_weights=False),
    "alexnet": Architecture(lambda: torchvision.models.AlexNet(10), exports=((1, 224, 224), (1, 416, 224))),
    "linknet": from_smp("Linknet"),
    "unetplusplus": from_smp("UnetPlusPlus"),
    "deeplabv3": from_smp("DeepLabV3"),
    "unet_mit": from_smp("Unet", "mit_b0"),
    "unet_efficientnet": from_smp("Unet", "efficientnet-b0"),
    "pspnet_dynamo": from_smp("PSPNet", dynamo=True),
    "segformer_dynamo": from_smp("Segformer", "mit_b0", dynamo=True),
    "tiny_vit": from_timm("tiny_vit_5m_224", depths=[1, 1, 1, 1]),
    "efficientvit_m0": from_timm("efficientvit_m0"),
    "twins_svt": from_timm("twins_svt_small", depths=[2, 2, 2, 2]),
    "swinv2": Architecture(
        lambda: torchvision.models.SwinTransformer(
            [4, 4],
            32,
            [2, 2],
            [2, 4],
            [8, 8],
            num_classes=10,
            block=torchvision.models.swin_transformer.SwinTransformerBlockV2,
            downsample_layer=torchvision.models.swin_transformer.PatchMergingV2,
        ),
        exports=((1, 256, 256), (1, 192, 160)),
    ),
    "rdnet": from_timm("rdnet_tiny"),
    "starnet": from_timm("starnet_s050"),
    "fasternet": from_timm("fasternet_t0"),
    "hgnet": from_timm("hgnetv2_b0"),
    "ghostnet": from_timm("ghostnet_050"),
    "ghostnetv3": from_timm("ghostnetv3_050"),
    "repghost": from_timm("repghostnet_050"),
    "mixnet": from_timm("tf_mixnet_s"),
    "nfnet": Architecture(
        lambda: timm.models.nfnet.NormFreeNet(
            timm.models.nfnet._dm_nfnet_cfg(depths=(1, 1, 1, 1), channels=(256, 256, 256, 256)), num_classes=10
        ),
        exports=((1, 224, 224), (1, 192, 160)),
    ),
    "resnetv2_evos": from_timm("resnetv2_50d_evos", layers=[1, 1, 1, 1]),
    "resnet_gn": from_timm("resnet50_gn", layers=[1, 1, 1, 1]),
    "res2net": from_timm("res2net50_26w_4s", layers=[1, 1, 1, 1]),
    "selecsls": from_timm("selecsls42b"),
    "vovnet": from_timm("ese_vovnet19b_slim_dw"),
    "mnasnet": from_timm("mnasnet_small"),
    "cspdarknet": from_timm("cs3darknet_focus_s", MULTIPLES_OF_32),
    "convmixer": Architecture(
        lambda: timm.models.ConvMixer(64, 2, kernel_size=7, patch_size=7, num_classes=10),
        exports=((1, 224, 224), (1, 192, 160)),
    ),
    "nextvit_dynamo": from_timm("nextvit_small", MULTIPLES_OF_64, dynamo=True, depths=(1, 2, 5, 2)),
    "edgenext_dynamo": from_timm("edgenext_xx_small", dynamo=True),
    "mobilevitv2_dynamo": from_timm("mobilevitv2_050", MULTIPLES_OF_64, dynamo=True),
    "efficientvit_dynamo": from_timm("efficientvit_b0", dynamo=True),
    "davit_dynamo": from_timm("davit_tiny", dynamo=True, depths=(1, 1, 1, 1)),
    "tf_effnet_dynamo": from_timm("tf_efficientnet_lite0", dynamo=True),
    "resnest_dynamo": from_timm("resnest14d", dynamo=True),
    "gcresnext_dynamo": from_timm("gcresnext26ts", dynamo=True),
    "ghostnetv2_dynamo": from_timm("ghostnetv2_100", dynamo=True),
    "fastvit_dynamo": from_timm("fastvit_sa12", dynamo=True),
    "mobilenetv4_dynamo": from_timm("mobilenetv4_hybrid_medium_075", dynamo=True),
    "vgg": Architecture(
        lambda: torch.nn.Sequential(
            torchvision.models.vgg.make_layers([8, "M", 8, "M", 8, "M", 8, "M", 8, "M"]),
            torch.nn.AdaptiveAvgPool2d(7),
            torch.nn.Flatten(),
            torch.nn.Linear(392, 10),
        ),
        exports=((1, 224, 224), (1, 448, 224)),
    ),
    "fcn": Architecture(
        lambda: torchvision.models.segmentation.fcn._fcn_resnet(
            torchvision.models.resnet.ResNet(torchvision.models.resnet.Bottleneck, [1, 1, 1, 1]), 3, False
        )
    ),
    "convnext_tv": Architecture(
        lambda: torchvision.models.ConvNeXt(
            [
                torchvision.models.convnext.CNBlockConfig(32, 64, 1),
                torchvision.models.convnext.CNBlockConfig(64, None, 1),
            ],
            num_classes=10,
        )
    ),
    "manet_dynamo": from_smp("MAnet", "resnet18", dynamo=True),
    "pan_dynamo": Architecture(from_smp("PAN").build, MULTIPLES_OF_64, ((1, 256, 256), (1, 384, 128)), True),
    "upernet_dynamo": from_smp("UPerNet", exports=((1, 256, 256), (1, 384, 192)), dynamo=True),
    "deeplabv3plus_dynamo": from_smp("DeepLabV3Plus", dynamo=True),
    "unet_scse": Architecture(
        lambda: smp.Unet("mobilenet_v2", encoder_weights=None, decoder_attention_type="scse"), ANY_SIZE
    ),
    "fpn_mit": from_smp("FPN", "mit_b0"),
    "unet_convnext": from_smp("Unet", "tu-convnext_atto"),
    "upernet_mit": from_smp("UPerNet", "mit_b0", exports=((1, 192, 192), (1, 384, 192))),
}


class FirstOutput(torch.nn.Module):
    def __init__(self, module: torch.nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, x: torch.Tensor) -> Any:
        result = self.module(x)
        return result["out"] if isinstance(result, dict) else result


def lively(module: torch.nn.Module) -> torch.nn.Module:
    """Fresh weights mute whole branches, and a mistake in a muted branch would pass unseen."""
    for name, parameter in module.named_parameters():
        if parameter.abs().max() < 1e-3:
            torch.nn.init.uniform_(parameter, *((0.0, 0.1) if name.endswith("bias") else (0.1, 0.5)))
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None
    module.train()(torch.randn(3, 3, 128, 128) + torch.randn(3, 3, 1, 1))
    return module.eval()


def export(architecture: Architecture, folder: Path) -> None:
    torch.manual_seed(0)
    folder.mkdir(parents=True, exist_ok=True)
    module = lively(FirstOutput(architecture.build()))
    for name, (batch, height, width) in zip(("first", "second"), architecture.exports, strict=True):
        path = str(folder / f"{name}.onnx")
        example = (torch.randn(batch, 3, height, width),)
        opset = 18 if architecture.dynamo else 17
        torch.onnx.export(
            module,
            example,
            path,
            input_names=["input"],
            opset_version=opset,
            dynamo=architecture.dynamo,
            external_data=False,
            verbose=False,
        )
        onnx.save(onnxslim.slim(onnx.load(path)), path)
    arrays: dict[str, Any] = {}
    for index, (batch, height, width) in enumerate(architecture.trials):
        x = torch.randn(batch, 3, height, width)
        arrays |= {f"input{index}": x.numpy(), f"output{index}": module(x).numpy()}
    np.savez(folder / "expected.npz", **arrays)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for chosen in sys.argv[2:] or ARCHITECTURES:
        target = Path(sys.argv[1]) / chosen
        if (target / "expected.npz").exists():
            continue
        try:
            with torch.no_grad():
                export(ARCHITECTURES[chosen], target)
        except Exception as error:
            print(f"{chosen}: PyTorch could not export it: {str(error)[:200]}", flush=True)
