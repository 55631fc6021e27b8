"""The same binary passes the same tests in the oldest ONNX Runtime that it serves."""

from pathlib import Path

from tests.support.command import run_python
from tests.support.data import ROOT
from tests.support.provider import environment_for

PROGRAM = """
import sys, onnxruntime, pytest
assert onnxruntime.__version__.startswith("1.24."), onnxruntime.__version__
sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", sys.argv[1]]))
"""


def test_the_providers_tests_pass_in_onnxruntime_1_24():
    done = run_python(
        "-c", PROGRAM, Path(__file__).with_name("test_provider.py"), cwd=ROOT, env=environment_for("oldest")
    )
    assert " passed" in done.stdout
