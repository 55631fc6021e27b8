"""Which axes of the inputs are free, and inputs of other sizes that are like the example."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ._errors import ExportError

DynamicAxes = Mapping[str, Mapping[int, str] | Sequence[int]]


@dataclass(frozen=True)
class Axis:
    """A free axis of one input."""

    input: int
    input_name: str
    index: int
    name: str  # in the file; a hint to readers, which several axes may share
    length: int  # in the example
    order: int | None  # among its input's free lengths, from the last: 0 for a width, 1 for a height; None for a batch


Sizes = Mapping[Axis, int]


def named_axes(spec: Mapping[int, str] | Sequence[int], name: str, rank: int) -> dict[int, str]:
    """Reads one entry of `dynamic_axes`."""
    labels = dict(spec) if isinstance(spec, Mapping) else {index: f"{name}_{index}" for index in spec}
    for index in labels:
        if not isinstance(index, int) or not -rank <= index < rank:
            raise ExportError(f"dynamic_axes names axis {index!r} of '{name}', which has {rank} axes")
    return {index % rank: str(label) for index, label in labels.items()}


def _picture_axes(shape: Sequence[int]) -> tuple[int, int] | None:
    """Where height and width are, if this is the shape of pictures or feature maps."""
    rank = len(shape)
    if rank in (3, 4) and shape[-1] in (1, 3, 4) and min(shape[-3:-1]) > 4:
        return rank - 3, rank - 2
    if (rank >= 4 or (rank == 3 and shape[0] in (1, 3, 4))) and max(shape[-2:]) > 1:
        return rank - 2, rank - 1
    return None


def _default_axes(tensors: Sequence[Tensor]) -> list[dict[int, str]]:
    """Batch, depth, height and width of every picture or volume, and the axes of other inputs that go with them."""
    main = next((t for t in tensors if t.ndim >= 4), tensors[0])
    main_axes = _picture_axes(main.shape)
    area = tuple(main.shape[i] for i in main_axes or ())
    has_batch = main.ndim >= 4 or (main.ndim >= 2 and main_axes is None)
    result = []
    for tensor in tensors:
        labels = {}
        picture = _picture_axes(tensor.shape) if tensor.ndim >= main.ndim else None
        if picture is None and area and tuple(tensor.shape[-2:]) == area:  # a mask
            picture = (tensor.ndim - 2, tensor.ndim - 1)
        if has_batch and tensor.ndim >= 1 and tensor.shape[0] == main.shape[0]:
            labels[0] = "batch"
        if picture is not None:
            labels.update(zip(picture, ("height", "width"), strict=True))
            if main.ndim == 5 and tensor.ndim >= 4 and tensor.shape[-3] == main.shape[-3] > 1:
                labels[tensor.ndim - 3] = "depth"
        result.append(labels)
    return result


def free_axes(
    tensors: Sequence[Tensor], names: Sequence[str], output_names: Sequence[str], dynamic_axes: DynamicAxes | None
) -> list[Axis]:
    if dynamic_axes is None:
        labels = _default_axes(tensors)
        if sum("height" in of_input.values() for of_input in labels) > 1:  # two pictures need not be of one size
            for name, of_input in zip(names, labels, strict=True):
                of_input.update({i: f"{name}_{label}" for i, label in of_input.items() if label != "batch"})
    else:
        for name in dynamic_axes:
            if name not in names and name not in output_names:
                raise ExportError(
                    f"dynamic_axes names '{name}', but the inputs are {list(names)} and the outputs are "
                    f"{list(output_names)}; pass input_names and output_names to call them something else"
                )
        labels = [named_axes(dynamic_axes.get(n, ()), n, t.ndim) for n, t in zip(names, tensors, strict=True)]

    axes = []
    for number, (tensor, of_input) in enumerate(zip(tensors, labels, strict=True)):
        for order, index in enumerate(sorted(of_input, reverse=True)):
            if tensor.shape[index] == 0:
                raise ExportError(f"axis {index} of the example for '{names[number]}' is empty: give it some data")
            is_batch = index == 0 and (tensor.ndim > 2 or 1 not in of_input)
            axes.append(
                Axis(number, names[number], index, of_input[index], tensor.shape[index], None if is_batch else order)
            )
    return sorted(axes, key=lambda axis: (axis.input, axis.index))


def resized(tensors: Sequence[Tensor], sizes: Sizes) -> list[Tensor]:
    """The example, cropped or repeated to other sizes, so that its values are ones that the module expects."""
    result = list(tensors)
    for axis, length in sizes.items():
        tensor = result[axis.input]
        result[axis.input] = tensor.index_select(axis.index, torch.arange(length, device=tensor.device) % axis.length)
    return result


def spell_shapes(example: Mapping[str, Tensor], sizes: Sizes) -> str:
    """For example `1x3x480x640`, or `1x3x480x640 for 'image' and 1x480x640 for 'mask'`."""
    shapes = {name: list(tensor.shape) for name, tensor in example.items()}
    for axis, length in sizes.items():
        shapes[axis.input_name][axis.index] = length
    spelled = {name: "x".join(map(str, shape)) or "a scalar" for name, shape in shapes.items()}
    return " and ".join(f"{shape} for '{name}'" if len(shapes) > 1 else shape for name, shape in spelled.items())
