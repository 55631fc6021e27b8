"""`pip install .` gives the package and the command, with no help from the checkout."""

import os
import re
import sys
import sysconfig
import venv

import numpy as np

from tests.support.command import run_program
from tests.support.data import BUILD, ROOT
from tests.support.matching import OnnxRuntime, assert_matches
from tests.support.models import random, save, small_net


def test_a_new_environment_gets_the_package_and_the_command(tmp_path, monkeypatch):
    # The same tools and compiler as in build/, and a folder beside it, let the compiler's cache serve this build.
    (compiler,) = re.findall(r"CMAKE_CXX_COMPILER:\w+=(.+)", (BUILD / "CMakeCache.txt").read_text())
    monkeypatch.setenv("CXX", compiler)
    build = ["--no-build-isolation", "--no-deps", f"--config-settings=build-dir={ROOT / 'build-wheel'}"]
    run_program(sys.executable, "-m", "pip", "wheel", *build, "--wheel-dir", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("anysize-*.whl")
    home = tmp_path / "environment"
    venv.create(home, symlinks=True)
    run_program(sys.executable, "-m", "pip", "--python", home / "bin/python", "install", "--no-deps", wheel)

    x = random(1, 3, 19, 30)
    np.save(tmp_path / "x.npy", x)
    save(small_net(), tmp_path / "net.onnx")
    run_program(home / "bin/anysize", "build", "net.onnx", "-o", "net.engine", cwd=tmp_path)
    program = f"""
import sys
sys.path.append({sysconfig.get_path("platlib")!r})  # for NumPy
import anysize, numpy
numpy.savez("y.npz", **anysize.load("net.engine").run(numpy.load("x.npy")))
print(anysize.__path__[0])
"""
    package = run_program(home / "bin/python", "-I", "-c", program, cwd=tmp_path).stdout.strip()
    assert package.startswith(str(home)) and {"py.typed", "_core.pyi"} <= set(os.listdir(package))
    with np.load(tmp_path / "y.npz") as outputs:
        assert_matches(dict(outputs), OnnxRuntime(small_net()).run(x))
