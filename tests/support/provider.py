"""Sessions of ONNX Runtime that have anysize as their first provider."""

import os

import onnxruntime
import pytest

import anysize
from tests.support.data import BUILD, ROOT
from tests.support.matching import OnnxRuntime

NAME = anysize.provider.get_ep_name()
OLDEST_ONNXRUNTIME = ROOT / ".venv/oldest-onnxruntime"


def is_built():
    return (BUILD / "lib/anysize/libonnxruntime_ep_anysize.so").exists()


def library_path():
    if not is_built():
        pytest.skip("needs the plugin for ONNX Runtime, which `make provider` builds")
    return anysize.provider.get_library_path()


def environment_for(release):
    """The variables with which a new interpreter has the "newest" ONNX Runtime or the "oldest"."""
    library_path()
    if release == "newest":
        return {}
    if not OLDEST_ONNXRUNTIME.exists():
        pytest.skip("needs ONNX Runtime 1.24, which `make test-full` installs")
    return {"PYTHONPATH": os.pathsep.join(map(str, [OLDEST_ONNXRUNTIME, BUILD / "python", ROOT]))}


def devices():
    if not any(device.ep_name == NAME for device in onnxruntime.get_ep_devices()):
        onnxruntime.register_execution_provider_library(NAME, library_path())
    return [device for device in onnxruntime.get_ep_devices() if device.ep_name == NAME]


class WithPlugin(OnnxRuntime):
    """`settings` are the session's options, and `options` the provider's."""

    def __init__(self, model, settings=None, **options):
        settings = settings or onnxruntime.SessionOptions()
        settings.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        settings.add_session_config_entry("session.x64quantprecision", "1")
        settings.add_provider_for_devices(devices(), options)
        source = model.SerializeToString() if hasattr(model, "SerializeToString") else os.fspath(model)
        self.session = onnxruntime.InferenceSession(source, settings, enable_fallback=False)

    def _parts(self, is_ours):
        parts = self.session.get_provider_graph_assignment_info()
        return [[node.op_type for node in part.get_nodes()] for part in parts if (part.ep_name == NAME) == is_ours]

    @property
    def taken(self):
        """The operators of each subgraph that anysize runs."""
        return sorted(map(sorted, self._parts(is_ours=True)))

    @property
    def left(self):
        """The operators that ONNX Runtime runs."""
        return sorted(operator for part in self._parts(is_ours=False) for operator in part)
