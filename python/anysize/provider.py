"""anysize as a plugin execution provider of ONNX Runtime 1.24 or later: it takes the nodes that it can.

>>> anysize.provider.install()
>>> session = onnxruntime.InferenceSession("model.onnx")

`python -m anysize.provider script.py` does the same for a script that is not to be edited.
"""

import argparse
import runpy
import sys
import warnings
from pathlib import Path
from typing import Any

from anysize import _core

__all__ = ["get_ep_name", "get_library_path", "install"]

_CPU = "CPUExecutionProvider"
_LIBRARY = "libonnxruntime_ep_anysize.so"
# A session entry, by which options that already have the plugin are known when they are used again.
_MARK = "anysize.installed"


def get_ep_name() -> str:
    """The provider's name, as in `OrtEpDevice.ep_name` and `session.get_providers()`."""
    return "AnysizeExecutionProvider"


def get_library_path() -> str:
    """The library to give to `onnxruntime.register_execution_provider_library`."""
    package = Path(_core.__file__).parent
    # In a wheel, and in the build tree.
    for path in (package / _LIBRARY, package.parent.parent / "lib/anysize" / _LIBRARY):
        if path.exists():
            return str(path)
    raise _core.Error(
        "this anysize was built without the plugin for ONNX Runtime. Run `make provider`, or install it again with "
        "ONNXRUNTIME_HEADERS set to a folder that has the headers of ONNX Runtime 1.24 or later"
    )


def install(**options: str | int | bool) -> None:
    """Makes the later onnxruntime sessions of this process use the plugin first, whatever providers they list.

    Args:
        options: Provider options for those sessions, such as `memory_limit="2G"`. A later call replaces them.
    """
    import onnxruntime

    if tuple(map(int, onnxruntime.__version__.split(".")[:2])) < (1, 24):
        raise _core.Error(f"the plugin needs ONNX Runtime 1.24 or later, and this is {onnxruntime.__version__}")
    if not _devices():
        onnxruntime.register_execution_provider_library(get_ep_name(), get_library_path())

    # Unlike __init__, this method also serves `set_providers`, which some libraries call on every session.
    create = onnxruntime.InferenceSession._create_inference_session
    create = getattr(create, "without_anysize", create)

    def create_with_plugin(session: Any, providers: Any, provider_options: Any, *more: Any, **keywords: Any) -> None:
        providers, provider_options = _put_first(session, providers, provider_options, options)
        create(session, providers, provider_options, *more, **keywords)

    create_with_plugin.without_anysize = create  # type: ignore[attr-defined]
    onnxruntime.InferenceSession._create_inference_session = create_with_plugin


def _devices() -> list[Any]:
    import onnxruntime

    return [device for device in onnxruntime.get_ep_devices() if device.ep_name == get_ep_name()]


def _put_first(session: Any, providers: Any, provider_options: Any, options: dict[str, Any]) -> tuple[Any, Any]:
    """The providers and their options with which to create the session."""
    import onnxruntime
    from onnxruntime.capi.onnxruntime_inference_collection import check_and_normalize_provider_args

    settings = session._sess_options or onnxruntime.SessionOptions()
    if settings.optimized_model_filepath:
        warnings.warn("anysize stays out of a session that saves its optimised model", stacklevel=2)
        return providers, provider_options
    if _is_marked(settings) or (settings.has_providers() and not providers):
        return None, None

    available = onnxruntime.get_available_providers()
    names, values = check_and_normalize_provider_args(providers, provider_options, [*available, get_ep_name()])
    listed = dict(zip(names, values, strict=True))
    ours = {"threads": max(settings.intra_op_num_threads, 0)} | options | listed.pop(get_ep_name(), {})
    chosen = {get_ep_name(): {key: str(value) for key, value in ours.items()}} | listed
    chosen.setdefault(_CPU, {})
    if get_ep_name() in available:
        return list(chosen), list(chosen.values())

    # Older releases take a plugin only through the session's options, and ignore those beside a list of providers.
    settings.add_provider_for_devices(_devices(), chosen.pop(get_ep_name()))
    for name in filter(available.__contains__, chosen):
        settings.add_provider(name, chosen[name])
    settings.add_session_config_entry(_MARK, "1")
    session._sess_options = settings
    return None, None


def _is_marked(settings: Any) -> bool:
    try:
        return bool(settings.get_session_config_entry(_MARK))
    except RuntimeError:
        return False


def _main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m anysize.provider",
        description="Runs a Python program whose onnxruntime sessions then use anysize first.",
    )
    parser.add_argument("--option", action="append", default=[], metavar="KEY=VALUE", help="a provider option")
    parser.add_argument("-m", dest="is_module", action="store_true", help="the program is a module, as in python -m")
    parser.add_argument("program", nargs=argparse.REMAINDER, help="a script, and its own arguments")
    arguments = parser.parse_args()
    if not arguments.program:
        parser.error("give a script, or -m and a module")
    if not all("=" in option for option in arguments.option):
        parser.error("write --option KEY=VALUE")
    program = arguments.program[0]
    if not arguments.is_module and not Path(program).exists():
        parser.error(f"there is no file {program!r}")
    try:
        install(**dict(option.split("=", 1) for option in arguments.option))
    except (_core.Error, ImportError) as error:
        sys.exit(f"anysize: {error}")

    sys.argv = arguments.program
    if arguments.is_module:
        runpy.run_module(program, run_name="__main__", alter_sys=True)
        return
    if not sys.flags.safe_path:
        sys.path[0] = str(Path(program).resolve().parent)
    runpy.run_path(program, run_name="__main__")


if __name__ == "__main__":
    _main()
