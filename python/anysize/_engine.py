"""Loading a model and running it."""

import functools
import pathlib
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, overload

import numpy as np

from anysize import _core, _gpu_arrays
from anysize._arguments import (
    Model,
    Path,
    Shape,
    as_count,
    as_model,
    as_names,
    as_path,
    as_shape,
    expect,
)
from anysize._arrays import Array, NativeArray, from_native, native_buffer, native_input, numpy_type
from anysize._options import OPTIONS, checked, takes_options
from anysize._overlaps import refuse_overlaps
from anysize._pictures import Placement, as_pixels, shape_of_picture
from anysize._run_many import Results
from anysize._sliced_arrays import take_sliced_inputs, take_sliced_outputs, with_numpy_views

_LARGEST_HANDLE = 2**64 - 1


@dataclass(frozen=True)
class TensorInfo:
    """An input or output. Each length in `shape` is an integer, or a formula such as "ceil(H/2)"."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...]


class Engine:
    """A compiled model, from `load`. It never changes, and any number of threads may use it at once."""

    def __init__(self, native: _core.Engine, threads_asked: int | None = None) -> None:
        if not isinstance(native, _core.Engine):
            raise TypeError("an Engine comes from anysize.load(model)")
        self._native = native
        self._threads_asked = threads_asked
        self._options = native.options()
        self._is_on_cpu = self._options["device"] == "cpu"
        self._is_tiled = bool(self._options["tiled"])
        self._takes_pictures = self._options["fit"] is not None
        self._inputs = [TensorInfo(name, numpy_type(dtype), tuple(shape)) for name, dtype, shape in native.inputs()]
        self._outputs = [TensorInfo(name, numpy_type(dtype), tuple(shape)) for name, dtype, shape in native.outputs()]

    @property
    def inputs(self) -> list[TensorInfo]:
        return list(self._inputs)

    @property
    def outputs(self) -> list[TensorInfo]:
        return list(self._outputs)

    @property
    def metadata(self) -> dict[str, str]:
        """The text that the model's author stored with it, such as the names of its classes."""
        return self._native.metadata()

    @property
    def producer(self) -> str:
        """The program that wrote the model, such as "pytorch"."""
        return self._native.producer()

    @property
    def device(self) -> str:
        return str(self._options["device"])

    @property
    def threads(self) -> int:
        return int(self._options["threads"])

    @property
    def precision(self) -> str:
        return str(self._options["precision"])

    @property
    def fitting(self) -> dict[str, Any]:
        """Those of `load`'s arguments about pictures that are in force. Empty if the engine takes no pictures."""
        return {
            key: value for key, value in self._options.items() if OPTIONS[key].is_for_pictures and value is not None
        }

    @property
    def warnings(self) -> list[str]:
        """What `load` warned of."""
        return self._native.warnings()

    @property
    def fallbacks(self) -> list[str]:
        """The nodes that have no kernel on the engine's GPU, and so run on the CPU."""
        return self._native.fallbacks()

    def run(
        self,
        inputs: Mapping[str, Any] | Any,
        outputs: Sequence[str] | None = None,
        out: Mapping[str, Any] | None = None,
        *,
        stream: int = 0,
        progress: Callable[[float], object] | None = None,
    ) -> dict[str, Array]:
        """Runs the model and returns its outputs by name. Other threads run meanwhile.

        With `tiled=True`, each input and each of `out` may be anything with `shape`, `dtype` and slicing, such as a
        memory map or a Zarr or HDF5 array. It is read or written a piece at a time, and is itself among the results.

        Args:
            inputs: NumPy arrays or DLPack tensors by name, or just the array for a model with one input.
                An engine with a fit also takes pictures: uint8 of HxW, HxWxC or NxHxWxC, or Pillow's images.
            outputs: The outputs to compute, in the order to return them. By default all, in the model's order.
            out: Arrays to write some of the outputs into. Each must have its output's type and shape.
            stream: The handle of the CUDA stream for tensors on a GPU; by default the default stream. If an input is
                there, so are the outputs, as objects for `from_dlpack`, and the run does not wait for them.
            progress: Told what share of a run in pieces is done, from 0 to 1. What it raises ends the run.
        """
        stream = as_count("stream", stream, _LARGEST_HANDLE)
        gpu_stream = None if self._is_on_cpu else stream
        if progress is not None and not callable(progress):
            raise TypeError(f"progress must be a function of the share that is done, not {type(progress).__name__}")
        given, targets = self._arrays_in(inputs), _buffers_in(out)
        kept, sliced_inputs, sliced_out = {}, [], []
        if self._is_tiled:
            given, targets = with_numpy_views("input {!r}", given), with_numpy_views("out[{!r}]", targets)
            refuse_overlaps(given, targets)
            kept = dict(targets)
            sliced_inputs, sliced_out = take_sliced_inputs(given), take_sliced_outputs(targets)
        arrays = [native_input(name, value, gpu_stream) for name, value in given.items()]
        buffers = [native_buffer(name, value, gpu_stream) for name, value in targets.items()]
        if buffers:
            arrays = _apart_from(buffers, arrays)

        results = self._native.run(arrays, _output_names(outputs), buffers, stream, sliced_inputs, sliced_out, progress)
        self._protect(inputs, stream)
        self._protect(targets, stream)
        # Our view of the caller's buffer keeps it alive, which the engine's does not.
        for name, dtype, buffer in buffers:
            kept[name] = targets[name] if isinstance(targets[name], np.ndarray) else from_native(dtype, buffer, stream)
        return {name: kept[name] if name in kept else from_native(t, array, stream) for name, t, array in results}

    @overload
    def run_many(
        self, items: Iterable[Any], outputs: Sequence[str] | None = None, *, return_errors: Literal[False] = False
    ) -> Iterator[dict[str, Array]]: ...

    @overload
    def run_many(
        self, items: Iterable[Any], outputs: Sequence[str] | None = None, *, return_errors: bool
    ) -> Iterator[dict[str, Array] | Exception]: ...

    def run_many(
        self, items: Iterable[Any], outputs: Sequence[str] | None = None, *, return_errors: bool = False
    ) -> Iterator[dict[str, Array] | Exception]:
        """Runs many items, each at its own size, and gives in order what `run` would. Small ones run together.

        Args:
            items: Each is what `run` takes as `inputs`. They are taken as results are asked for, a few dozen ahead for
                each thread. An item's memory may be reused for the next.
            outputs: As in `run`.
            return_errors: Whether a bad item's exception takes the place of its result, rather than being raised.
                Either way it has the item's `index`, and the iterator goes on with the next item.
        """
        if isinstance(items, Mapping | str | bytes):
            raise TypeError(f"items must be an iterable of what run takes, such as a list, not {type(items).__name__}")
        reuses_memory = type(items) not in (list, tuple)
        native = _core.ManyRun(self._native, _output_names(outputs), reuses_memory)
        return_errors = expect("return_errors", return_errors, bool)
        return Results(native, iter(items), self._native_inputs, self._protect, return_errors)

    def output_shapes(self, shapes: Mapping[str, Shape] | Shape) -> dict[str, tuple[int | None, ...]]:
        """The outputs' shapes for inputs of these shapes, with None for a length that the data decides.

        Raises the ShapeError that a run would.
        """
        return {name: tuple(shape) for name, shape in self._native.output_shapes(self._shapes(shapes))}

    def memory_needed(self, shapes: Mapping[str, Shape] | Shape) -> int:
        """Bytes of working memory and outputs for one run, without the weights or tensors that the data sizes."""
        return self._native.memory_needed(self._shapes(shapes))

    def placement(self, picture: Any, input: str | None = None) -> Placement:
        """Where the fit puts a picture, for mapping results back to it.

        Args:
            picture: The picture, or just its shape.
            input: Which input it is for, if the model has several.
        """
        shape, scale, offset = self._native.placement(self._picture_input(input), shape_of_picture(picture))
        return Placement(tuple(shape), (scale[0], scale[1]), (offset[0], offset[1]))

    def fit(self, picture: Any, input: str | None = None) -> Array:
        """What `run` makes of a picture before the model gets it. With no fit, the picture keeps its size."""
        array = native_input(self._picture_input(input), as_pixels(picture), None if self._is_on_cpu else 0)
        fitted: Array = from_native(*self._native.fit(array))
        return fitted

    def release_memory(self) -> None:
        """Gives back the working memory that is kept between runs."""
        self._native.release_memory()

    def save(self, path: Path) -> None:
        """Writes an engine file. On failure, a file already at `path` is left as it was."""
        self._native.save(as_path("path", path))

    def __reduce__(self) -> tuple[Callable[..., "Engine"], tuple[bytes]]:
        """Pickles as an engine file. A thread count that was left open is chosen where it is unpickled."""
        with tempfile.TemporaryDirectory() as folder:
            file = pathlib.Path(folder, "pickled.engine")
            self.save(file)
            content = file.read_bytes()
        unstored = {key: value for key, value in self._options.items() if not OPTIONS[key].is_stored}
        unstored["threads"] = self._threads_asked
        return functools.partial(load, **unstored), (content,)

    def __repr__(self) -> str:
        def listed(infos: list[TensorInfo]) -> str:
            return ", ".join(f"{info.name}: {info.dtype}[{', '.join(map(str, info.shape))}]" for info in infos)

        return _core.printable(f"<anysize.Engine ({listed(self._inputs)}) -> ({listed(self._outputs)})>")

    def _by_name(self, values: object, kind: str) -> list[tuple[str, object]]:
        if isinstance(values, Mapping):
            return [(expect("an input's name", name, str), value) for name, value in values.items()]
        if len(self._inputs) != 1:
            names = [info.name for info in self._inputs]
            raise _core.ShapeError(f"the model has the inputs {names}; give a dict from each name to its {kind}")
        return [(self._inputs[0].name, values)]

    def _arrays_in(self, inputs: object) -> dict[str, Any]:
        given = self._by_name(inputs, "array")
        return {name: as_pixels(value) for name, value in given} if self._takes_pictures else dict(given)

    def _native_inputs(self, inputs: object) -> list[NativeArray]:
        gpu_stream = None if self._is_on_cpu else 0
        return [native_input(name, value, gpu_stream) for name, value in self._arrays_in(inputs).items()]

    def _protect(self, arrays: object, stream: int = 0) -> None:
        """Keeps the memory of those that are on the GPU from being reused while a run that was queued reads it."""
        if not self._is_on_cpu:
            for value in arrays.values() if isinstance(arrays, Mapping) else [arrays]:
                _gpu_arrays.protect(value, stream)

    def _picture_input(self, name: str | None) -> str:
        if name is not None:
            return expect("input", name, str)
        names = [info.name for info in self._inputs if len(info.shape) >= 3 or len(self._inputs) == 1]
        if len(names) != 1:
            names = [info.name for info in self._inputs]
            raise _core.ShapeError(f"the model has the inputs {names}; say which the picture is for, with input=")
        return names[0]

    def _shapes(self, shapes: object) -> list[tuple[str, Shape]]:
        return [(name, as_shape(f"the shape of {name!r}", shape)) for name, shape in self._by_name(shapes, "shape")]


@takes_options
def load(model: Model, device: str = "cpu", threads: int | None = None, **options: Any) -> Engine:
    """Compiles an ONNX model or an engine file, given as a path or as its bytes.

    An option that is left out takes the value that an engine file was built with, or else its default. With `fit`,
    `resample`, `mean`, `std` or `bgr`, the engine also takes pictures.

    Args:
        model: The file, or its content.
    """
    given = checked({"device": device, "threads": threads, **options})
    engine = Engine(_core.Engine.load(*as_model("model", model), given), threads)
    for message in engine.warnings:
        warnings.warn(message, stacklevel=2)
    return engine


def _output_names(outputs: object) -> list[str]:
    if outputs is None:
        return []
    if not (names := as_names("outputs", outputs)):
        raise ValueError("outputs is empty; leave it out to get them all")
    return names


def _buffers_in(out: object) -> dict[str, Any]:
    if out is None:
        return {}
    if not isinstance(out, Mapping):
        raise TypeError(f"out must be a dict from an output's name to an array, not {type(out).__name__}")
    return {expect("a name in out", name, str): value for name, value in out.items()}


def _apart_from(buffers: list[NativeArray], inputs: list[NativeArray]) -> list[NativeArray]:
    """Copies the inputs that a run would overwrite while it still reads them."""
    written = [buffer for _, _, buffer in buffers if isinstance(buffer, np.ndarray)]

    def is_at_risk(array: object) -> bool:
        return isinstance(array, np.ndarray) and any(np.may_share_memory(array, buffer) for buffer in written)

    return [(name, dtype, array.copy() if is_at_risk(array) else array) for name, dtype, array in inputs]
