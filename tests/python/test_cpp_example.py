"""`cmake --install` serves a C++ program that knows only find_package(anysize)."""

import re

import numpy as np
import pytest

from tests.support.command import run_program
from tests.support.data import BUILD, ROOT
from tests.support.matching import OnnxRuntime
from tests.support.models import save, small_net


def test_the_example_builds_against_the_installed_library(tmp_path):
    run_program("cmake", "--install", BUILD, "--prefix", tmp_path / "staged")
    prefix = (tmp_path / "staged").rename(tmp_path / "moved")
    run_program("cmake", "-S", ROOT / "examples/cpp", "-B", tmp_path, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run_program("cmake", "--build", tmp_path)

    lines = iter(run_program(tmp_path / "sizes", save(small_net(), tmp_path / "net.onnx")).stdout.splitlines())
    for shape in [(1, 3, 64, 64), (1, 3, 37, 101)]:
        for name, want in OnnxRuntime(small_net()).run(np.full(shape, 0.5, np.float32)).items():
            label, total = next(lines).split(": ")
            assert label.split() == [name, *map(str, want.shape)]
            assert float(total) == pytest.approx(want.sum(dtype=np.float64), abs=1e-4 * float(abs(want).sum()))
    assert "absent.onnx" in run_program(tmp_path / "sizes", "absent.onnx", expect=1).stderr
    assert run_program(prefix / "bin/anysize", "--version").stdout.startswith("anysize ")


def test_the_shared_library_exports_just_what_the_public_headers_declare():
    listed = run_program("nm", "--dynamic", "--defined-only", "--demangle", BUILD / "lib/libanysize.so").stdout
    symbols = {
        re.sub(r"^(typeinfo( name)?|vtable) for |\[abi:\w+\]|\(.*", "", line[19:]) for line in listed.splitlines()
    }
    headers = re.sub(r"//.*", "", "".join(file.read_text() for file in (ROOT / "include/anysize").iterdir()))
    words = set(re.findall(r"\w+", headers))
    assert [name for name in symbols if not set(re.findall(r"\w+", name)) <= words or "::State::" in name] == []
    assert [name for name in symbols if not name.startswith(("anysize::", "anysize_"))] == []

    functions = re.findall(
        r"^(?!template|using|constexpr|inline)\w[^(=\n]* (\w+)\((?:[^{};]|\{\})*\);", headers, re.MULTILINE
    )
    assert {"check", "unfreeze", "set_option", "read_picture"} <= set(functions)
    assert {*functions, "Engine::load", "ShapeError"} <= {name.removeprefix("anysize::") for name in symbols}


def test_cmake_names_every_missing_package_at_once(tmp_path):
    hide_all = [f"-DCMAKE_FIND_ROOT_PATH_MODE_{kind}=ONLY" for kind in ("INCLUDE", "LIBRARY", "PACKAGE")]
    hide_all.append(f"-DCMAKE_FIND_ROOT_PATH={tmp_path}")
    done = run_program("cmake", "-S", ROOT, "-B", tmp_path, "-G", "Ninja", "-DANYSIZE_TESTS=ON", *hide_all, expect=1)
    (line,) = (line for line in done.stderr.splitlines() if "apt-get install" in line)
    makefile = (ROOT / "Makefile").read_text().split()
    assert set(line.split()[3:]) == {word for word in makefile if word.endswith("-dev")} - {"python3-dev"}
