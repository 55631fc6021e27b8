"""The examples in the manual's reference pages run as they are written."""

import os
import re

import numpy as np
import onnx
import pytest

import anysize
from tests.support.command import COMMAND, run_program, run_python
from tests.support.data import BUILD, ROOT
from tests.support.models import make_model, node, random, save, small_net
from tests.support.pictures import encoded, scene


def examples(page, languages):
    return re.findall(rf"```({languages})\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


@pytest.fixture
def folder(tmp_path):
    """With the files that the examples name."""
    save(small_net(), tmp_path / "model.onnx")
    inputs = {"images": ["N", 3, "H", "W"], "orig_target_sizes": (np.int64, [1, 2])}
    nodes = [node("Relu", "images", "heat"), node("Neg", "orig_target_sizes", "boxes")]
    save(make_model(nodes, inputs, ["heat", "boxes"]), tmp_path / "detector.onnx")
    np.save(tmp_path / "size.npy", np.array([[480, 640]], np.int64))
    for name in ["photo.jpg", "photos/other.jpg", "frames/first.jpg"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(encoded(scene(), "JPEG"))
    return tmp_path


@pytest.mark.parametrize(
    ("page", "result"),
    [("cli.md", "out/first.npz"), ("pictures.md", "out/photo.features.png"), ("trtexec.md", "output.json")],
)
def test_the_commands_run(page, result, folder):
    environment = {**os.environ, "PATH": f"{COMMAND.parent}{os.pathsep}{os.environ['PATH']}"}
    for language, code in examples(page, "sh|python"):
        if language == "sh":
            run_program("sh", "-ec", code, cwd=folder, env=environment)
        else:
            run_python("-c", code, cwd=folder)
    assert (folder / result).exists()


@pytest.mark.parametrize(("page", "made"), [("operators.md", "outputs"), ("resize.md", "engine")])
def test_the_fragments_run(page, made, folder, monkeypatch):
    monkeypatch.chdir(folder)
    names = {"anysize": anysize, "onnx": onnx, "image": random(1, 3, 9, 12)}
    for _, code in examples(page, "python"):
        exec(code, names)
    assert made in names


def run_cpp(code, folder, **options):
    """`code` is the body of main, among whose lines the includes may stand."""
    includes = [line for line in code.splitlines() if line.startswith("#include")]
    body = [line for line in code.splitlines() if line not in includes]
    (folder / "main.cpp").write_text("\n".join([*includes, "int main() {", *body, "}"]))
    library = [f"-L{BUILD / 'lib'}", f"-Wl,-rpath,{BUILD / 'lib'}", "-lanysize"]
    run_program("c++", "-std=c++20", f"-I{ROOT / 'include'}", "main.cpp", "-o", "main", *library, cwd=folder)
    return run_program(folder / "main", cwd=folder, **options)


def test_the_c_example_runs(folder):
    ((_, code),) = examples("c.md", "c")
    assert run_cpp(code, folder).stdout == "features\n"


def test_the_cpp_examples_make_one_program_that_runs(folder):
    mistake = """
#include <cstdio>
const std::string content(reinterpret_cast<const char*>(repaired.data()), repaired.size());
try { anysize::Engine::load(content); } catch (const anysize::Error& error) { std::puts(error.what()); }
"""
    code = "".join(code for _, code in examples("cpp.md", "cpp"))
    assert "Give a model's content as std::as_bytes" in run_cpp(code + mistake, folder).stdout


def test_the_cpp_example_of_a_tiled_run_runs(folder):
    ((_, code),) = examples("tiling.md", "cpp")
    assert run_cpp(code, folder).stdout.endswith("100%")
