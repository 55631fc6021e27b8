"""The models of torch_survey.py: other people's code, unedited, cut down to a block or two of each kind.

The list was fixed before any of it was tried. A model that fails stays on it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import torch
from torch import nn

Shape = tuple[int, ...]  # without the channels

# The example, and then three other sizes.
ANY_SIZE = ((1, 64, 80), (1, 97, 71), (2, 48, 120), (1, 131, 150))
BY_32 = ((1, 64, 96), (1, 128, 64), (2, 96, 160), (1, 160, 128))
SMALL = ((1, 24, 32), (1, 37, 21), (2, 18, 44), (1, 50, 51))
SMALL_BY_8 = ((1, 24, 32), (1, 40, 16), (2, 16, 48), (1, 56, 64))
ONE_PICTURE = ((1, 64, 80), (1, 97, 71), (1, 48, 120), (1, 131, 150))
VOLUMES = ((1, 16, 24, 32), (1, 24, 16, 16), (2, 8, 32, 24), (1, 32, 40, 16))


@dataclass(frozen=True)
class Model:
    build: Callable[[], nn.Module]
    shapes: tuple[Shape, ...] = ANY_SIZE
    channels: int = 3

    def input(self, shape: Shape) -> torch.Tensor:
        return torch.rand(shape[0], self.channels, *shape[1:], generator=torch.Generator().manual_seed(sum(shape)))


def named(path: str) -> Any:
    """Imports late, so that one missing library costs only its own models."""
    module, _, name = path.rpartition(".")
    return getattr(import_module(module), name)


def of(path: str, *args: Any, shapes: tuple[Shape, ...] = ANY_SIZE, colours: int = 3, **options: Any) -> Model:
    return Model(lambda: named(path)(*args, **options), shapes, colours)


def timm(name: str, shapes: tuple[Shape, ...] = ANY_SIZE, **options: Any) -> Model:
    return of("timm.create_model", name, shapes=shapes, num_classes=10, **options)


def transformers(family: str, head: str = "Model", shapes: tuple[Shape, ...] = ANY_SIZE, **options: Any) -> Model:
    return Model(
        lambda: named(f"transformers.{family}{head}")(named(f"transformers.{family}Config")(**options)), shapes
    )


def spandrel(name: str, shapes: tuple[Shape, ...] = SMALL, **options: Any) -> Model:
    return of(f"spandrel.architectures.{name}", shapes=shapes, **options)


def smp(name: str, **options: Any) -> Model:
    encoder: dict[str, Any] = {"encoder_name": "tu-test_resnet", "encoder_weights": None}
    return of(f"segmentation_models_pytorch.{name}", shapes=BY_32, classes=2, **encoder, **options)


def monai(name: str, shapes: tuple[Shape, ...] = VOLUMES, **options: Any) -> Model:
    return of(f"monai.networks.nets.{name}", shapes=shapes, colours=1, spatial_dims=len(shapes[0]) - 1, **options)


def yolo(task: str, block: list[Any], head: list[Any]) -> Model:
    """A stem, one block of a release's own kind, and its head on two levels."""
    stem = [[-1, 1, "Conv", [16, 3, 2]], [-1, 1, "Conv", [16, 3, 4]], [-1, 1, "Conv", [128, 3, 2]]]
    neck = [[-1, 1, "nn.Upsample", [None, 2, "nearest"]], [[-1, 1], 1, "Concat", [1]], [-1, 1, "Conv", [16, 1, 1]]]
    layers = {"nc": 3, "kpt_shape": [4, 3], "backbone": [*stem, [-1, 1, *block]], "head": [*neck, [[6, 3], 1, *head]]}
    return of(f"ultralytics.nn.tasks.{task}Model", layers, shapes=BY_32, verbose=False)


def detector(name: str, **options: Any) -> Model:
    def build() -> nn.Module:
        layers = nn.Sequential(nn.Conv2d(3, 8, 8, 8), nn.Sequential(nn.ReLU(), nn.Conv2d(8, 8, 3, 2, 1)))
        detection = "torchvision.models.detection"
        backbone = named(f"{detection}.backbone_utils.BackboneWithFPN")(layers, {"0": "0", "1": "1"}, [8, 8], 32)
        ratios = (1.0,) if name == "FCOS" else (0.5, 1.0)
        anchors = named(f"{detection}.anchor_utils.AnchorGenerator")(((16,), (32,), (64,)), (ratios,) * 3)
        keyword = "rpn_anchor_generator" if "RCNN" in name else "anchor_generator"
        model: nn.Module = named(f"{detection}.{name}")(
            backbone, num_classes=3, min_size=96, max_size=160, **{keyword: anchors}, **options
        )
        for layer in model.modules():  # fresh heads give all boxes one score, and so leave their order to rounding
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_uniform_(layer.weight, a=1)
        return model

    return Model(build, ONE_PICTURE)


FEW_BOXES = {"rpn_post_nms_top_n_test": 20, "box_detections_per_img": 5}
ENCODER: dict[str, Any] = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
WINDOWS: dict[str, Any] = {"embed_dim": 12, "depths": [2], "num_heads": [2], "window_size": 4}

MODELS = {
    "timm": {
        "resnet": timm("test_resnet"),
        "efficientnet_same_padding": timm("test_efficientnet", pad_type="same"),
        "convnext": timm("test_convnext", depths=(1, 1, 1, 1)),
        "nfnet": timm("test_nfnet"),
        "byobnet": timm("test_byobnet"),
        "vit": timm("test_vit", depth=1, dynamic_img_size=True, dynamic_img_pad=True),
        "eva_rope": of(
            "timm.models.Eva",
            shapes=BY_32,
            embed_dim=32,
            depth=1,
            num_heads=2,
            use_rot_pos_emb=True,
            dynamic_img_size=True,
        ),
        "poolformer": of("timm.models.MetaFormer", depths=(1, 1), dims=(16, 24)),
        "xcit": of("timm.models.Xcit", embed_dim=32, depth=1, num_heads=2, cls_attn_layers=1),
        "focalnet": of("timm.models.FocalNet", embed_dim=8, depths=(1, 1)),
        "davit": of("timm.models.DaVit", depths=(1,), embed_dims=(16,), num_heads=(2,), window_size=4),
    },
    "torchvision": {
        "shufflenet_v2": of("torchvision.models.ShuffleNetV2", [2, 1, 1], [8, 16, 32, 64, 64]),
        "densenet": of("torchvision.models.DenseNet", 8, (2, 1), 16),
        "squeezenet": of("torchvision.models.squeezenet1_1", num_classes=10),
        "swin": of("torchvision.models.SwinTransformer", [4, 4], 16, [2], [2], [4, 4]),
        "faster_rcnn": detector("FasterRCNN", **FEW_BOXES),
        "mask_rcnn": detector("MaskRCNN", **FEW_BOXES),
        "retinanet": detector("RetinaNet", score_thresh=0.005, detections_per_img=5),
        "fcos": detector("FCOS", score_thresh=0.005, detections_per_img=5),
    },
    "transformers": {
        "swin": transformers("Swin", **WINDOWS),
        "swinv2": transformers("Swinv2", **WINDOWS),
        "convnextv2": transformers("ConvNextV2", num_stages=2, hidden_sizes=[8, 16], depths=[1, 1]),
        "dinov2": transformers("Dinov2", **ENCODER),
        "segformer": transformers(
            "Segformer",
            "ForSemanticSegmentation",
            num_encoder_blocks=2,
            depths=[1, 1],
            hidden_sizes=[8, 16],
            decoder_hidden_size=16,
        ),
        "yolos": transformers("Yolos", "ForObjectDetection", num_detection_tokens=4, **ENCODER),
        "bit": transformers("Bit", embedding_size=8, hidden_sizes=[32, 64], depths=[1, 1], num_groups=2),
        "poolformer": transformers("PoolFormer", num_encoder_blocks=2, depths=[1, 1], hidden_sizes=[8, 16]),
        "swin2sr": transformers("Swin2SR", "ForImageSuperResolution", SMALL_BY_8, **WINDOWS),
    },
    "spandrel": {
        "swinir": spandrel("SwinIR.SwinIR", upscale=2, upsampler="pixelshuffledirect", **WINDOWS),
        "esrgan": spandrel("ESRGAN.ESRGAN", num_filters=8, num_blocks=1, scale=2),
        "compact": spandrel("Compact.Compact", num_feat=8, num_conv=2, upscale=2),
        "span": spandrel("SPAN.SPAN", num_in_ch=3, num_out_ch=3, feature_channels=8, upscale=2),
        "nafnet": spandrel("NAFNet.NAFNet", width=8, enc_blk_nums=[1], dec_blk_nums=[0]),
        "safmn": spandrel("SAFMN.SAFMN", dim=8, n_blocks=1, upscaling_factor=2),
        "plksr": spandrel("PLKSR.RealPLKSR", dim=16, n_blocks=1, upscaling_factor=2, kernel_size=5, dysample=True),
        "rcan": spandrel("RCAN.RCAN", n_resgroups=1, n_resblocks=1, n_feats=16, scale=2),
    },
    "segmentation-models-pytorch": {
        "unet": smp("Unet", encoder_depth=2, decoder_channels=(32, 16), decoder_attention_type="scse"),
        "unet_plus_plus": smp("UnetPlusPlus", encoder_depth=3, decoder_channels=(16, 8, 8)),
        "fpn": smp("FPN", decoder_pyramid_channels=16, decoder_segmentation_channels=32),
        "pspnet": smp("PSPNet", psp_out_channels=16),
        "linknet": smp("Linknet", encoder_depth=3),
        "deeplab_v3_plus": smp("DeepLabV3Plus", decoder_channels=16),
        "upernet": smp("UPerNet", decoder_channels=16),
    },
    "Ultralytics": {
        "yolov5_detect": yolo("Detection", ["C3", [16]], ["Detect", ["nc"]]),
        "yolov8_segment": yolo("Segmentation", ["C2f", [16]], ["Segment", ["nc", 8, 16]]),
        "yolov8_pose": yolo("Pose", ["SPPF", [16, 5]], ["Pose", ["nc", [4, 3]]]),
        "yolo11_obb": yolo("OBB", ["C2PSA", [128]], ["OBB", ["nc", 1]]),
        "yolov10_detect": yolo("Detection", ["SCDown", [16, 3, 1]], ["v10Detect", ["nc"]]),
    },
    "Kornia": {
        "gaussian_blur": of("kornia.filters.GaussianBlur2d", (5, 5), (1.5, 1.5)),
        "sobel": of("kornia.filters.Sobel"),
        "median_blur": of("kornia.filters.MedianBlur", (3, 3)),
        "canny": of("kornia.filters.Canny", hysteresis=False),
        "rgb_to_lab": of("kornia.color.RgbToLab"),
        "resize": of("kornia.geometry.Resize", (40, 56), antialias=True),
        "pyramid_down": of("kornia.geometry.PyrDown"),
        "harris": of("kornia.feature.CornerHarris", 0.04, colours=1),
    },
    "MONAI": {
        "unet": monai("UNet", in_channels=1, out_channels=2, channels=(4, 8), strides=(2,), num_res_units=1),
        "segresnet": monai("SegResNet", init_filters=8, blocks_down=(1, 1), blocks_up=(1,)),
        "attention_unet": monai("AttentionUnet", in_channels=1, out_channels=2, channels=(4, 8), strides=(2,)),
        "dynunet": monai(
            "DynUNet",
            in_channels=1,
            out_channels=2,
            kernel_size=(3, 3, 3),
            strides=(1, 2, 2),
            upsample_kernel_size=(2, 2),
            filters=(4, 8, 8),
        ),
        "basic_unet": monai("BasicUNet", ANY_SIZE, features=(4, 4, 4, 8, 8, 4)),
        "densenet": monai("DenseNet", in_channels=1, out_channels=2, init_features=8, block_config=(1, 1)),
    },
}
