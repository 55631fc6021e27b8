"""A wheel, and `pip install git+file://`, each give the package and the command with no help from the checkout."""

import os
import re
import sys
import sysconfig
import venv
import zipfile

import numpy as np
import pytest

from tests.support.command import run_program
from tests.support.data import BUILD, ROOT
from tests.support.matching import OnnxRuntime, assert_matches
from tests.support.models import random, save, small_net
from tests.support.provider import is_built

EVERY_SYSTEM_HAS = r"(linux-vdso|/.*ld-linux.*|lib(c|m|mvec|z|dl|rt|pthread|gcc_s|stdc\+\+))\.so"


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A new environment. With the compiler of build/, and a folder like it, the compiler's cache serves the builds."""
    (compiler,) = re.findall(r"CMAKE_CXX_COMPILER:\w+=(.+)", (BUILD / "CMakeCache.txt").read_text())
    monkeypatch.setenv("CXX", compiler)
    monkeypatch.setenv("SKBUILD_BUILD_DIR", "build-wheel")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    venv.create(tmp_path / "environment", symlinks=True)
    return tmp_path / "environment"


def install(home, *arguments):
    run_program(sys.executable, "-m", "pip", "--python", home / "bin/python", "install", "--no-compile", *arguments)


def assert_needs_only_its_own_libraries(binary):
    for line in run_program("ldd", binary).stdout.splitlines():
        assert re.match(EVERY_SYSTEM_HAS, line.strip()) or f"=> {os.path.dirname(binary)}/lib/" in line


def assert_works(home):
    folder, x = home.parent, random(1, 3, 19, 30)
    np.save(folder / "x.npy", x)
    save(small_net((1, 3, 16, 16)), folder / "net.onnx")
    run_program(home / "bin/anysize", "check", "net.onnx", "--html", "net.html", cwd=folder, expect=1)
    run_program(home / "bin/anysize", "build", "net.onnx", "--unfreeze", "-o", "net.engine", cwd=folder)
    program = """
import anysize, numpy
numpy.savez("y.npz", **anysize.load("net.engine").run(numpy.load("x.npy")))
print(anysize.__path__[0])
"""
    package = run_program(home / "bin/python", "-I", "-c", program, cwd=folder).stdout.strip()
    assert package.startswith(str(home))
    with np.load(folder / "y.npz") as outputs:
        assert_matches(dict(outputs), OnnxRuntime(small_net()).run(x))

    for binary in ("anysize", f"_core{sysconfig.get_config_var('EXT_SUFFIX')}"):
        assert_needs_only_its_own_libraries(f"{package}/{binary}")
    run_program(home / "bin/anysize", "triton", "net.engine", "-o", "models", cwd=folder)
    assert_needs_only_its_own_libraries(folder / "models/net/libtriton_anysize.so")


def test_a_wheel_carries_all_that_it_needs(home):
    run_program(sys.executable, "-m", "pip", "wheel", "--no-build-isolation", "--no-deps", "-w", home.parent, ROOT)
    (wheel,) = home.parent.glob("anysize-*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {"anysize/py.typed", "anysize/_core.pyi"} <= set(archive.namelist())
    install(home, wheel)
    assert_works(home)
    if is_built():
        program = "import anysize; print(anysize.provider.get_library_path())"
        library = run_program(home / "bin/python", "-I", "-c", program).stdout.strip()
        assert library.startswith(str(home))
        assert_needs_only_its_own_libraries(library)


def test_pip_installs_the_last_commit_from_git(home, monkeypatch):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    # pip clones into this folder. The cache then sees the same relative paths as in the checkout.
    scratch = home.parent / "scratch"
    scratch.mkdir()
    monkeypatch.setenv("TMPDIR", os.fspath(scratch))
    monkeypatch.setenv("CCACHE_BASEDIR", os.fspath(scratch))
    install(home, f"git+{ROOT.as_uri()}")
    assert_works(home)
