"""The options of `load`, which come from the library's table."""

import inspect
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from anysize import _core
from anysize._arguments import as_bytes, as_count, as_names, as_numbers, as_profiles, expect

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Check = Callable[[str, Any], Any]

# In the order of C++'s OptionInfo::Type.
_TYPES: list[tuple[str, _Check]] = [
    ("bool", lambda key, value: expect(key, value, bool)),
    ("int", as_count),
    ("int", as_bytes),
    ("str", lambda key, value: expect(key, value, str)),
    ("float | Sequence[float]", as_numbers),
    ("Sequence[str]", as_names),
    ("Profile | Sequence[Profile]", lambda _, value: as_profiles(value)),
]
_FOLDERS = ("external_data", "scratch")


@dataclass(frozen=True)
class Option:
    annotation: str
    check: _Check
    default: Any
    help: str
    is_stored: bool
    is_for_pictures: bool


OPTIONS = {
    key: Option(*_TYPES[kind], default, text, is_stored, is_for_pictures)
    for key, kind, default, text, is_stored, is_for_pictures in _core.option_table()
}


def checked(given: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are not None, in the types that native code takes."""
    for key in given:
        if key not in OPTIONS:
            raise TypeError(f"load() got an unexpected keyword argument {key!r}; it takes {', '.join(OPTIONS)}")
    folders = {key: os.fspath(given[key]) for key in _FOLDERS if isinstance(given.get(key), os.PathLike)}
    return {key: OPTIONS[key].check(key, value) for key, value in {**given, **folders}.items() if value is not None}


def takes_options(function: _Function) -> _Function:
    """Spells out a function's `**options`, for `help` and for completion."""
    signature = inspect.signature(function)
    parameters = [each for each in signature.parameters.values() if each.kind is not each.VAR_KEYWORD]
    lines = [inspect.cleandoc(function.__doc__ or "")]
    for key, option in OPTIONS.items():
        if key not in signature.parameters:
            annotation = f"{option.annotation} | None"
            parameters.append(
                inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            )
        default = f" Default: {option.default!r}." if option.default else ""
        lines.append(f"    {key}: {option.help}.{default}".replace("\n", "\n        "))
    function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    function.__doc__ = "\n".join(lines)
    return function
