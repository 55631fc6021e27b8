"""Takes nested tuples, lists, dicts and dataclasses apart into named leaves, and puts them together again."""

import copy
import dataclasses
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from ._errors import ExportError

Leaves = list[tuple[str, Any]]
Children = dict[Any, Any]


def _open(tree: Any) -> tuple[Children, Callable[[Children], Any]] | None:
    """The children of a container and a maker of others like it, which keeps none of them alive. None for a leaf."""
    kind = type(tree)
    if dataclasses.is_dataclass(kind):
        fields = [field.name for field in dataclasses.fields(tree) if field.init]
        children = dict(tree) if isinstance(tree, dict) else {field: getattr(tree, field) for field in fields}
        return children, lambda items: kind(**items)
    if isinstance(tree, dict):
        empty = copy.copy(tree)  # since a subclass's constructor may take anything
        empty.clear()

        def refill(items: Children) -> Any:
            result = copy.copy(empty)
            result.update(items)
            return result

        return dict(tree), refill
    if isinstance(tree, tuple) and hasattr(tree, "_fields"):
        return dict(zip(tree._fields, tree, strict=True)), lambda items: kind(**items)
    if isinstance(tree, (tuple, list)):
        return dict(enumerate(tree)), lambda items: kind(list(items.values()))
    return None


def flatten(tree: Any, name: str = "") -> tuple[Leaves, Callable[[Iterator[Any]], Any]]:
    """The leaves of `tree`, with names such as `boxes_0`, and a function that builds the same nest around others."""
    opened = _open(tree)
    if opened is None:
        return [(name, tree)], next
    children, make = opened
    leaves, builders = [], {}
    for key, child in children.items():
        child_leaves, builders[key] = flatten(child, f"{name}_{key}" if name else str(key))
        leaves += child_leaves
    return leaves, lambda values: make({key: build(values) for key, build in builders.items()})


def _named(defaults: Sequence[str], given: Sequence[str] | None, what: str, taken: Sequence[str] = ()) -> list[str]:
    """The user's names, followed by default ones for the rest."""
    names = [given] if isinstance(given, str) else list(given or ())
    if len(names) > len(defaults):
        raise ExportError(f"{what}_names has {len(names)} names, but the module has {len(defaults)} {what}(s)")
    if len({*names, *taken}) != len(names) + len(taken):
        raise ExportError(f"{what}_names repeats a name: every input and output needs its own")
    for name in defaults[len(names) :]:
        while name in names or name in taken:
            name += "_"
        names.append(name)
    return names


def arguments_of(example: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Reads `example_inputs`: a tuple of arguments, a dict of keyword arguments, or a single argument."""
    if isinstance(example, Mapping):
        return (), dict(example)
    return (tuple(example) if isinstance(example, (tuple, list)) else (example,)), {}


class Inputs:
    """How a module is called. Its tensors are the file's inputs, and every other argument is a constant."""

    def __init__(self, module: torch.nn.Module, example: Any, names: Sequence[str] | None) -> None:
        self._signature = inspect.signature(module.forward)
        args, kwargs = arguments_of(example)
        try:
            leaves, self._build = flatten(self._signature.bind(*args, **kwargs).arguments)
        except TypeError as error:
            raise ExportError(f"example_inputs do not fit forward{self._signature}: {error}") from None
        self._outline = self._outline_of(leaves)
        tensor_names = [name for name, leaf in leaves if isinstance(leaf, Tensor)]
        if not tensor_names:
            kinds = ", ".join(type(leaf).__name__ for _, leaf in leaves) or "nothing"
            raise ExportError(f"example_inputs must hold at least one torch.Tensor, but holds {kinds}")
        self.names = _named(tensor_names, names, "input")

    @staticmethod
    def _outline_of(leaves: Leaves) -> dict[str, Any]:
        return {name: Tensor if isinstance(leaf, Tensor) else leaf for name, leaf in leaves}

    def tensors(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Tensor]:
        """The tensors of a call, in the order of `names`."""
        leaves = flatten(self._signature.bind(*args, **kwargs).arguments)[0]
        outline = self._outline_of(leaves)
        if outline != self._outline:
            raise TypeError(f"this module was compiled for ({_spell(self._outline)}), but got ({_spell(outline)})")
        by_name = dict(leaves)
        return [by_name[name] for name, leaf in self._outline.items() if leaf is Tensor]

    def call(self, module: torch.nn.Module, tensors: Iterable[Tensor]) -> Any:
        remaining = iter(tensors)
        leaves = [next(remaining) if leaf is Tensor else leaf for leaf in self._outline.values()]
        bound = inspect.BoundArguments(self._signature, self._build(iter(leaves)))
        return module(*bound.args, **bound.kwargs)


def _spell(outline: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}: Tensor" if leaf is Tensor else f"{name}={leaf!r:.40}" for name, leaf in outline.items())


class Outputs:
    """What a module returns. Tensors and numbers are the file's outputs; None and strings are put back as they were."""

    def __init__(self, example: Any, names: Sequence[str] | None, input_names: Sequence[str]) -> None:
        leaves, self._build = flatten(example)
        for name, leaf in leaves:
            if not isinstance(leaf, (Tensor, int, float, str, type(None))):
                raise ExportError(
                    f"output '{name or 'output'}' is a {type(leaf).__name__}, which an ONNX file cannot return: "
                    "return tensors and numbers, in tuples, lists, dicts or dataclasses"
                )
        self._constants = {i: leaf for i, (_, leaf) in enumerate(leaves) if leaf is None or isinstance(leaf, str)}
        computed = [leaves[i] for i in range(len(leaves)) if i not in self._constants]
        if not computed:
            raise ExportError("the module returns no tensor")
        self._is_tensor = [isinstance(leaf, Tensor) for _, leaf in computed]
        defaults = [f"output_{name}" if name[:1].isdigit() else name or "output" for name, _ in computed]
        self.names = _named(defaults, names, "output", input_names)

    @staticmethod
    def values(result: Any) -> list[Any]:
        """The tensors and numbers in what the module returned, in the order of `names`."""
        return [leaf for _, leaf in flatten(result)[0] if leaf is not None and not isinstance(leaf, str)]

    def build(self, tensors: Iterable[Tensor]) -> Any:
        kinds = zip(tensors, self._is_tensor, strict=True)
        leaves: list[Any] = [tensor if is_tensor else tensor.item() for tensor, is_tensor in kinds]
        for position, constant in self._constants.items():
            leaves.insert(position, constant)
        return self._build(iter(leaves))
