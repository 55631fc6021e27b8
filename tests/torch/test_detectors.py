"""torchvision's detectors, unedited, with their own resizing, suppression and pasting of masks."""

import pytest
import torch

from benchmarks.torch_survey_models import MODELS
from tests.torch.exporting import Exported, picture


def detector(name):
    torch.manual_seed(0)
    model = MODELS["torchvision"][name].build().eval()
    for layer in model.modules():  # so that a picture of the mean colour has no features
        if isinstance(layer, torch.nn.Conv2d) and layer.bias is not None:
            torch.nn.init.zeros_(layer.bias)
    return model


# Mask R-CNN holds all of Faster R-CNN, and RetinaNet differs from FCOS only in its head. The survey has all four.
@pytest.mark.parametrize("name", ["mask_rcnn", "fcos"])
def test_detectors(name):
    model = detector(name)
    getattr(model, "rpn", model).score_thresh = 0.51  # just above the score of a box in a featureless picture
    exported = Exported(model, [picture(3, 64, 80)])
    for size in (97, 71), (40, 120), (131, 131):
        assert len(model([picture(3, *size)])[0]["boxes"]) > 1
        exported.check([picture(3, *size)])
    blank = torch.tensor(model.transform.image_mean).view(3, 1, 1).repeat(1, 50, 70)
    assert len(model([blank])[0]["boxes"]) == 0
    exported.check([blank])
