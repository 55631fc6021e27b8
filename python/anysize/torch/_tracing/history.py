"""Remembers the call that made each tensor of a trace, and so can compute those that no input leads to.

To PyTorch's tracer every tensor is data, even the `std` in `if (std == 0).any()`.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .._internals import is_fake, tree_leaves, tree_map_only, untraced, write_count
from .sizes import is_symbolic

# The calls that hand a tensor's values to Python.
READERS = {
    *(Tensor.__bool__, Tensor.__int__, Tensor.__float__, Tensor.__index__, Tensor.__contains__),
    *(Tensor.item, Tensor.tolist, Tensor.numpy, Tensor.equal, Tensor.allclose, Tensor.is_nonzero),
    *(torch.equal, torch.allclose, torch.is_nonzero),
}


class NotConstant(Exception):
    pass


@dataclass(frozen=True)
class Call:
    function: Callable[..., Any]
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    position: int  # of the tensor among the results
    write_counts: Sequence[tuple[Tensor, int]]  # of the arguments and the tensor, which this also keeps alive

    def is_current(self) -> bool:
        """False if one of its tensors has been written to since."""
        return all(write_count(tensor) == count for tensor, count in self.write_counts)


def tensors_in(nest: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(nest) if isinstance(leaf, Tensor)]


class History:
    def __init__(self, weights: Iterable[tuple[Tensor, Tensor]]) -> None:
        """`weights` pairs each fake parameter and buffer with the real one."""
        self.clock = 0
        self._calls: dict[int, Call] = {}
        self._last_uses: dict[int, int] = {}
        for fake, real in weights:
            self.note(real.detach, (), {}, fake)

    def note(self, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], result: Any) -> None:
        results = tensors_in(result)
        if not results:
            return
        self.clock += 1
        operands = tensors_in((args, kwargs))
        self._last_uses |= dict.fromkeys(map(id, operands), self.clock)
        for position, tensor in enumerate(results):
            if not any(tensor is operand for operand in operands):
                counts = [(known, write_count(known)) for known in (*operands, tensor)]
                self._calls[id(tensor)] = Call(function, args, kwargs, position, counts)

    def maker_of(self, tensor: Tensor) -> Call | None:
        call = self._calls.get(id(tensor))
        return call if call and call.is_current() else None

    def is_used_after(self, tensor: Tensor, clock: int) -> bool:
        return self._last_uses.get(id(tensor), 0) > clock

    def read(self, reader: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """The result of one of the `READERS`, or NotImplemented unless its tensors are constants."""
        with untraced():
            state = torch.get_rng_state()
            try:
                result = self._call_for_real(reader, args, kwargs, {})
            except (NotConstant, RecursionError):
                return NotImplemented
            return result if torch.equal(state, torch.get_rng_state()) else NotImplemented

    def _call_for_real(self, function: Callable[..., Any], args: Any, kwargs: Any, known: dict[int, Tensor]) -> Any:
        def real(tensor: Tensor) -> Tensor:
            if is_fake(tensor) and id(tensor) not in known:
                call = self.maker_of(tensor)
                if call is None:
                    raise NotConstant
                results = self._call_for_real(call.function, call.args, call.kwargs, known)
                known[id(tensor)] = tensors_in(results)[call.position]
            return known.get(id(tensor), tensor)

        if any(map(_holds_size, tree_leaves((args, kwargs)))):
            raise NotConstant
        args, kwargs = tree_map_only(Tensor, real, (args, kwargs))
        return function(*args, **kwargs)


def _holds_size(leaf: Any) -> bool:
    if isinstance(leaf, slice):
        return any(is_symbolic(part) or is_fake(part) for part in (leaf.start, leaf.stop, leaf.step))
    return any(map(is_symbolic, leaf)) if isinstance(leaf, tuple) else is_symbolic(leaf)
