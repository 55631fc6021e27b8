"""Each folder of the C++ source includes only those before it."""

import re

import pytest

from tests.support.data import ROOT

LAYERS = [
    "base",
    "shape",
    "graph",
    "ops",
    "onnx",
    "passes",
    "lower",
    "runtime",
    "tiling",
    "formats",
    "cpu",
    "cuda",
    "unfreeze",
    "check",
    "image",
    "api",
]
OPEN_TO_ALL = {
    f"anysize/{name}.h"
    for name in ["diagnose", "error", "executor", "match", "options", "picture", "printable", "sliced_array", "tensor"]
}


def includes(folder):
    """(file, header) for each of the project's headers that is included by its path."""
    for file in sorted((ROOT / folder).rglob("*")):
        if file.suffix in {".h", ".cpp", ".inc", ".cu", ".cuh"}:
            for header in re.findall(r'^\s*#\s*include\s*["<]([^">]+/[^">]+)', file.read_text(), re.MULTILINE):
                if header.split("/")[0] in {*LAYERS, "anysize", "src", ".."}:
                    yield file.relative_to(ROOT).as_posix(), header


def test_every_folder_has_a_place_in_the_order():
    assert {folder.name for folder in (ROOT / "src").iterdir() if folder.is_dir()} <= set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_includes_only_those_before_it(layer):
    allowed = set(LAYERS[: LAYERS.index(layer) + 1]) | ({"anysize"} if layer == "api" else set())
    found = includes(f"src/{layer}")
    assert [pair for pair in found if pair[1] not in OPEN_TO_ALL and pair[1].split("/")[0] not in allowed] == []


def test_the_back_ends_do_not_know_each_other():
    assert [pair for pair in includes("src/cuda") if pair[1].startswith("cpu/")] == []


@pytest.mark.parametrize("folder", ["include", "cli", "python", "plugins"])
def test_clients_include_only_public_headers_and_those_for_files(folder):
    """The command has files of its own to read and write. Of models, runs and pictures it sees only what is public."""
    for_files = {"base/os.h"} | ({"base/array_views.h", "base/file.h", "base/text.h"} if folder == "cli" else set())
    found = list(includes(folder))
    assert found
    assert [pair for pair in found if not pair[1].startswith("anysize/") and pair[1] not in for_files] == []


def test_one_file_calls_the_operating_system():
    system_header = re.compile(r"#include <(sys/\w+|unistd|fcntl|dlfcn|pthread|sched|glob|link|signal)\.h>|<csignal>")
    files = [
        file
        for folder in ["src", "cli", "python/src", "plugins"]
        for file in (ROOT / folder).rglob("*")
        if file.is_file()
    ]
    assert [file.name for file in files if system_header.search(file.read_text())] == ["os_linux.cpp"]
