"""An engine that is called like the module it was made from."""

import contextlib
import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from anysize import Engine

from ._errors import ExportError
from ._internals import is_fake
from ._structure import Inputs, Outputs


def run_engine(engine: Engine, names: Sequence[str], tensors: Sequence[Tensor]) -> list[Tensor]:
    """Runs an engine on tensors. Both ways, memory is shared through DLPack."""
    on_gpu = [] if engine.device == "cpu" else [tensor.device for tensor in tensors if tensor.is_cuda]
    stream = torch.cuda.current_stream(on_gpu[0]).cuda_stream if on_gpu else 0
    arrays = [
        tensor.detach().contiguous() if on_gpu and tensor.is_cuda else tensor.detach().cpu() for tensor in tensors
    ]
    # PyTorch lends only tensors of its current device.
    with torch.cuda.device(on_gpu[0]) if on_gpu else contextlib.nullcontext():
        results = engine.run(dict(zip(names, arrays, strict=True)), stream=stream)
        return [from_dlpack(result) for result in results.values()]


class CompiledModule(torch.nn.Module):
    """Takes the module's arguments and returns what the module would in `eval()` mode, without gradients.

    `to`, `half` and the like choose the type of the floats that it takes and returns. The engine stays on its device,
    with its own precision, and results come back on the device of the inputs.
    """

    _floats: Tensor

    def __init__(self, engine: Engine, inputs: Inputs, outputs: Outputs, dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        self.engine = engine
        self._inputs, self._outputs, self._dtype = inputs, outputs, dtype
        self.register_buffer("_floats", torch.empty(0, dtype=dtype), persistent=False)  # follows what `to` is told
        self.eval()

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def forward(self, *args: Any, **kwargs: Any) -> Any:
        tensors = self._inputs.tensors(args, kwargs)
        if is_fake(tensors[0]):
            raise ExportError("a CompiledModule cannot be traced: put the module that it was made from in its place")
        if self.training and torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors):
            warnings.warn("no gradient passes through a CompiledModule to the layers before it", stacklevel=2)
        outer, inner = self._floats.dtype, self._dtype
        results = run_engine(self.engine, self._inputs.names, [x.to(inner) if x.dtype == outer else x for x in tensors])
        return self._outputs.build(y.to(tensors[0].device, outer if y.dtype == inner else y.dtype) for y in results)

    def extra_repr(self) -> str:
        return f"inputs={self._inputs.names}, outputs={self._outputs.names}, device={self.engine.device!r}"
