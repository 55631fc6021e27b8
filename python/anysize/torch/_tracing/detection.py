"""Stand-ins for the functions of torchvision's detectors that branch or loop on the number of boxes."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial, reduce
from operator import attrgetter
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .._internals import forwarding
from .._threads import by_thread


def _batch_images(transform: Any, images: Sequence[Tensor], size_divisible: int = 32) -> Tensor:
    longest = [reduce(torch.sym_max, (image.shape[axis] for image in images)) for axis in (1, 2)]
    height, width = ((length + size_divisible - 1) // size_divisible * size_divisible for length in longest)
    return torch.stack([F.pad(image, (0, width - image.shape[2], 0, height - image.shape[1])) for image in images])


def _decode(coder: Any, rel_codes: Tensor, boxes: Sequence[Tensor]) -> Any:
    decoded = coder.decode_single(rel_codes.flatten(1), torch.cat(list(boxes)))
    return decoded.unflatten(1, (decoded.shape[1] // 4, 4))


def _batched_nms(boxes: Tensor, scores: Tensor, idxs: Tensor, iou_threshold: float) -> Any:
    """Moves each class's boxes clear of the others', so that one suppression serves all."""
    extent = F.pad(boxes.flatten(), (0, 1)).max() + 1  # with no boxes there would be no maximum
    return torch.ops.torchvision.nms(boxes + (idxs.to(boxes.dtype) * extent)[:, None], scores, iou_threshold)


def _pasting_weights(first: Tensor, last: Tensor, cells: int, length: Any) -> Tensor:
    """For each box, the matrix that stretches a mask's `cells` over the pixels `first` to `last` of an axis."""
    pixels = torch.arange(length, device=first.device).to(first.dtype)[:, None]
    first, last = first[:, None, None], last[:, None, None]
    step = torch.full_like(first, cells) / (last - first + 1).clamp(min=1)
    positions = ((pixels - first + 0.5) * step - 0.5).clamp(0, cells - 1)
    weights = (1 - (positions - torch.arange(cells, device=first.device)).abs()).clamp(min=0)
    return weights * ((pixels >= first) & (pixels <= last))


def _paste_masks(masks: Tensor, boxes: Tensor, img_shape: Sequence[Any], padding: int = 1) -> Tensor:
    """Bilinear resizing is linear along each axis, so two products resize and place all the masks at once."""
    cells = masks.shape[-1] + 2 * padding
    centres, halves = (boxes[:, 2:] + boxes[:, :2]) * 0.5, (boxes[:, 2:] - boxes[:, :2]) * 0.5
    halves = halves * (cells / masks.shape[-1])
    first, last = ((centres + sign * halves).long().float() for sign in (-1, 1))
    columns, rows = (_pasting_weights(first[:, i], last[:, i], cells, img_shape[1 - i]) for i in (0, 1))
    padded = F.pad(masks[:, 0], (padding,) * 4)
    return torch.bmm(torch.bmm(rows.to(masks.dtype), padded), columns.to(masks.dtype).transpose(1, 2))[:, None]


_STAND_INS: dict[tuple[str, str], Callable[..., Any]] = {
    ("torchvision.models.detection.transform", "GeneralizedRCNNTransform.batch_images"): _batch_images,
    ("torchvision.models.detection._utils", "BoxCoder.decode"): _decode,
    ("torchvision.models.detection.roi_heads", "paste_masks_in_image"): _paste_masks,
    ("torchvision.ops.boxes", "batched_nms"): _batched_nms,
}


def _call(stand_in: Callable[[], Any], original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return (stand_in() or original)(*args, **kwargs)


@contextmanager
def detection_stand_ins() -> Iterator[None]:
    with ExitStack() as restore:
        for (module, name), stand_in in _STAND_INS.items():
            if module in sys.modules:
                function = attrgetter(name)(sys.modules[module])
                restore.enter_context(forwarding(function, partial(_call, by_thread(stand_in, None))))
        yield


def learned_scales(module: torch.nn.Module) -> list[tuple[torch.nn.Module, dict[str, Any]]]:
    """What each `MultiScaleRoIAlign` works out from the first picture that it sees, and keeps for all later ones."""
    poolers = sys.modules.get("torchvision.ops.poolers")
    parts = [part for part in module.modules() if poolers and isinstance(part, poolers.MultiScaleRoIAlign)]
    return [(part, {"scales": part.scales, "map_levels": part.map_levels}) for part in parts]
