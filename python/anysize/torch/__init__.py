"""PyTorch modules in, unedited: `export` writes an ONNX file that is right at every size, and `compile` runs one."""

import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

try:
    import onnxscript  # noqa: F401
    import torch
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"anysize.torch needs {error.name}: pip install 'anysize[torch]'", name=error.name
    ) from None

import anysize

from ._axes import DynamicAxes
from ._compiled import CompiledModule
from ._eager import left_as_found
from ._errors import ExportError, FallbackWarning, GuardWarning
from ._export import Export
from ._progress import Progress

__all__ = ["CompiledModule", "ExportError", "FallbackWarning", "GuardWarning", "compile", "export"]


@contextmanager
def _exporting(module: object, progress: bool) -> Iterator[Progress]:
    if not isinstance(module, torch.nn.Module) or isinstance(module, torch.jit.ScriptModule):
        raise ExportError(f"expected a torch.nn.Module written in Python, but got a {type(module).__name__}")
    with Progress(type(module).__name__, progress) as stages, left_as_found(module):
        yield stages


def export(
    module: torch.nn.Module,
    example_inputs: Any,
    path: str | os.PathLike[str],
    *,
    dynamic_axes: DynamicAxes | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    verify: bool = True,
    progress: bool = True,
) -> None:
    """Writes `module`, in inference mode, as one standard ONNX file in which sizes stay free.

    Where the module branches or loops on a size, the file refuses the sizes that would go another way, and a
    `GuardWarning` names the line.

    Args:
        module: It is left as it was found.
        example_inputs: The arguments of one call: a tuple, a dict of keyword arguments, or a single tensor.
        path: The file to write. It is replaced only once the export has succeeded.
        dynamic_axes: The free axes, as for `torch.onnx.export`. By default, batch, depth, height and width.
        input_names: Names for the input tensors. By default, those of `forward`'s parameters.
        output_names: Names for the outputs. By default `output`, `output_0` and so on, or a dict's keys.
        verify: Whether to compare the file with the module at several sizes first.
        progress: Whether an export that takes long says, on standard error, what it is doing.

    Raises:
        ExportError: The module cannot be exported, or the file would disagree with it.
    """
    target = Path(path)
    if not target.parent.is_dir() or target.is_dir():
        raise ExportError(f"cannot write '{target}': " + ("it is a folder" if target.is_dir() else "no such folder"))
    with _exporting(module, progress) as stages:
        exported = Export(module, example_inputs, dynamic_axes, input_names, output_names, stages)
        if verify:
            try:
                engine = anysize.load(exported.model)
            except anysize.Error as error:
                raise ExportError(f"the export cannot be verified (verify=False writes it anyway): {error}") from error
            exported.verify(engine)
    exported.warn()
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}")
    try:
        partial.write_bytes(exported.model)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def compile(
    module: torch.nn.Module,
    example_inputs: Any,
    *,
    device: str | torch.device = "cpu",
    dynamic_axes: DynamicAxes | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    verify: bool = True,
    progress: bool = True,
    **options: Any,
) -> CompiledModule:
    """Makes a callable that takes and returns what `module` does, at any size, and runs on anysize.

    Its `engine` can be saved. `device` and `options`, such as `threads`, go to `anysize.load`; the other arguments
    are those of `export`.
    """
    with _exporting(module, progress) as stages:
        exported = Export(module, example_inputs, dynamic_axes, input_names, output_names, stages)
        engine = exported.load(verify, device=str(device), **options)
    exported.warn()
    floats = [tensor.dtype for tensor in exported.example if tensor.is_floating_point()]
    return CompiledModule(engine, exported.inputs, exported.outputs, *floats[:1])
