"""Each runtime behind one interface: float32, set up for the lowest latency at changing sizes.

A runtime's library is imported only in the process that times it.
"""

import importlib
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from benchmarks import ROOT

Arrays: TypeAlias = dict[str, NDArray[Any]]
Run: TypeAlias = Callable[[Arrays], list[NDArray[Any]]]


def load_anysize(anysize: Any, model: Path, threads: int) -> Run:
    engine = anysize.load(model, threads=threads)
    return lambda inputs: list(engine.run(inputs).values())


def load_onnxruntime(ort: Any, model: Path, threads: int, first_devices: Sequence[Any] = ()) -> Run:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    # Without this, its sums of bytes saturate on processors that lack VNNI, and it is no oracle for quantized models.
    options.add_session_config_entry("session.x64quantprecision", "1")
    # A pattern is a block of memory planned for one size: no use where sizes change, and it raises the peak.
    options.enable_mem_pattern = False
    if first_devices:
        options.add_provider_for_devices(first_devices, {})
    session = ort.InferenceSession(str(model), options, providers=None if first_devices else ["CPUExecutionProvider"])
    return lambda inputs: list(session.run(None, inputs))


def load_plugin(ort: Any, model: Path, threads: int) -> Run:
    """ONNX Runtime with anysize as its first provider, on the session's threads."""
    provider = importlib.import_module("anysize.provider")
    name = provider.get_ep_name()
    ort.register_execution_provider_library(name, provider.get_library_path())
    return load_onnxruntime(ort, model, threads, [device for device in ort.get_ep_devices() if device.ep_name == name])


def load_installed_plugin(ort: Any, model: Path, threads: int) -> Run:
    """The same, on anysize's own threads."""
    importlib.import_module("anysize.provider").install()
    return load_onnxruntime(ort, model, threads)


def load_openvino(openvino: Any, model: Path, threads: int) -> Run:
    core = openvino.Core()
    network = core.read_model(model)
    for each in network.inputs:
        shape = each.get_partial_shape()
        if len(shape) > 1 and shape[0].is_dynamic:
            shape[0] = 1
            network.reshape({each: shape})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",  # its default is bfloat16, where the processor has that
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,  # or it may use fewer threads than the others
    }
    request = core.compile_model(network, "CPU", settings).create_infer_request()
    return lambda inputs: list(request.infer(inputs, share_inputs=True, share_outputs=True).values())


def load_ncnn(ncnn: Any, model: Path, threads: int) -> Run:
    """`model` is the .param file that pnnx wrote."""
    net = ncnn.Net()
    net.opt.num_threads = threads
    net.opt.use_vulkan_compute = False
    for narrow in ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_packed", "bf16_storage"):
        setattr(net.opt, f"use_{narrow}", False)
    if net.load_param(str(model)) or net.load_model(str(model.with_suffix(".bin"))):
        raise RuntimeError("ncnn cannot load what pnnx made of it")
    outputs = sorted({blob.name for blob in net.blobs() if blob.name.startswith("out")}, key=lambda name: int(name[3:]))

    def run(inputs: Arrays) -> list[NDArray[Any]]:
        with net.create_extractor() as extractor:
            for index, array in enumerate(inputs.values()):
                extractor.input(f"in{index}", ncnn.Mat(array[0]))
            results = [extractor.extract(name) for name in outputs]
        if any(status for status, _ in results):
            raise RuntimeError("ncnn cannot run what pnnx made of it")
        return [np.asarray(mat)[None] for _, mat in results]

    return run


LOADERS: dict[str, Callable[[Any, Path, int], Run]] = {
    "anysize": load_anysize,
    "onnxruntime": load_onnxruntime,
    "openvino": load_openvino,
    "ncnn": load_ncnn,
    "plugin": load_plugin,
    "plugin-1.24": load_plugin,
    "plugin-installed": load_installed_plugin,
}


def import_library(name: str) -> Any:
    # OpenVINO goes on without its model converter, which would send usage statistics.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    if name == "plugin-1.24":
        sys.path.insert(0, str(ROOT / ".venv/oldest-onnxruntime"))
    return importlib.import_module("onnxruntime" if name.startswith("plugin") else name)
