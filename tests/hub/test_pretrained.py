"""Trained models, loaded by name and exported unedited."""

import pytest
import timm
import torch
import torch.nn.functional as F
import transformers
from torch import nn

from tests.torch.exporting import Exported, picture


class PyramidSegmenter(nn.Module):
    """PSPNet (Zhao et al., 2017) on a trained, dilated backbone."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.backbone = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True, output_stride=8)
        self.levels = nn.ModuleList(
            nn.Sequential(nn.AdaptiveAvgPool2d(cells), nn.Conv2d(512, 128, 1), nn.ReLU()) for cells in (1, 2, 3, 6)
        )
        self.head = nn.Sequential(nn.Conv2d(1024, 128, 3, padding=1), nn.ReLU(), nn.Conv2d(128, 21, 1))

    def forward(self, x):
        features = self.backbone.forward_features(x)
        pooled = [F.interpolate(level(features), features.shape[2:], mode="bilinear") for level in self.levels]
        scores = self.head(torch.cat([features, *pooled], 1))
        return F.interpolate(scores, x.shape[2:], mode="bilinear", align_corners=True)


MODELS = {
    "resnet18": lambda: timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True),
    "dinov2": lambda: transformers.AutoModel.from_pretrained("facebook/dinov2-small"),
    "detr": lambda: transformers.AutoModelForObjectDetection.from_pretrained("facebook/detr-resnet-50"),
    "pspnet": PyramidSegmenter,
}


@pytest.mark.parametrize("name", MODELS)
def test_matches_at_three_sizes(name):
    # The attention of `transformers` branches on having more than one token.
    exported = Exported(MODELS[name]().eval(), picture(224, 224), guarded=name in ("dinov2", "detr"))
    for shape in [(1, 3, 224, 224), (1, 3, 301, 187), (2, 3, 130, 350)]:
        exported.check(picture(*shape))
