"""An engine that is called like the module it was made from."""

import contextlib
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from anysize import Engine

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


class CompiledModule:
    """Takes the module's arguments and returns what the module would, without gradients."""

    def __init__(self, engine: Engine, inputs: Inputs, outputs: Outputs) -> None:
        self.engine = engine
        self._inputs, self._outputs = inputs, outputs

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        tensors = self._inputs.tensors(args, kwargs)
        results = run_engine(self.engine, self._inputs.names, tensors)
        return self._outputs.build(result.to(tensors[0].device) for result in results)
