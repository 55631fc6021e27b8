"""`anysize.provider.install` and `python -m anysize.provider`, in the newest ONNX Runtime and the oldest."""

import re

import pytest

from tests.support.command import run_python
from tests.support.data import ROOT
from tests.support.models import save, small_net
from tests.support.provider import environment_for

pytestmark = pytest.mark.parametrize("release", ["newest", "oldest"])

SESSIONS = """
import warnings
import anysize, numpy as np, onnxruntime as ort, pytest
from onnxruntime import InferenceSession

def uses_plugin(session):
    session.run(None, {"input": np.zeros((1, 3, 8, 8), np.float32)})
    return session.get_providers() == ["AnysizeExecutionProvider", "CPUExecutionProvider"]

cpu, shared = ["CPUExecutionProvider"], ort.SessionOptions()
assert not uses_plugin(InferenceSession("model.onnx", shared, providers=cpu))
anysize.provider.install(threads=0)
anysize.provider.install(memory_limit="1M")
warnings.simplefilter("error")
shared.intra_op_num_threads = -1
plugin = [anysize.provider.get_ep_name()]
for arguments in [(), (None, cpu), (shared, cpu, [{}]), (shared,), (shared, [(cpu[0], {})]), (None, plugin)]:
    session = InferenceSession("model.onnx", *arguments)
    assert uses_plugin(session), arguments
    session.set_providers(cpu)
    assert uses_plugin(session), arguments
with pytest.raises(Exception, match="limit"):
    session.run(None, {"input": np.zeros((1, 3, 512, 512), np.float32)})

with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
    assert uses_plugin(InferenceSession("model.onnx", providers=["CUDAExecutionProvider", *cpu]))

saving = ort.SessionOptions()
saving.optimized_model_filepath = "optimised.onnx"
with pytest.warns(UserWarning, match="stays out"):
    assert not uses_plugin(InferenceSession("model.onnx", saving, cpu))

anysize.provider.install(thread=1)
with pytest.raises(Exception, match="there is no option 'thread'"):
    InferenceSession("model.onnx")
"""

SCRIPT = """
import sys, onnxruntime, neighbour
if __name__ == "__main__":
    session = onnxruntime.InferenceSession("model.onnx", providers=["CPUExecutionProvider"])
    print(sys.argv[1:], session.get_providers()[0])
    sys.exit(7)
"""


@pytest.fixture
def python(release, tmp_path):
    save(small_net(), tmp_path / "model.onnx")
    return lambda *arguments, **options: run_python(*arguments, cwd=tmp_path, env=environment_for(release), **options)


def test_later_sessions_use_the_plugin_however_they_are_made(python, tmp_path):
    python("-c", SESSIONS)
    assert (tmp_path / "optimised.onnx").exists()


def test_a_script_or_a_module_runs_unedited(python, tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/neighbour.py").touch()
    (tmp_path / "app/script.py").write_text(SCRIPT)
    done = python("-m", "anysize.provider", "--option", "threads=1", "app/script.py", "--option", "-m", expect=7)
    assert (done.stdout, done.stderr) == ("['--option', '-m'] AnysizeExecutionProvider\n", "")

    (tmp_path / "neighbour.py").touch()
    assert python("-m", "anysize.provider", "-m", "app.script", "-h", expect=7).stdout.startswith("['-h'] Anysize")
    assert "there is no file 'absent.py'" in python("-m", "anysize.provider", "absent.py", expect=2).stderr


def test_the_manuals_examples_run(python):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/provider.md").read_text(), re.DOTALL)
    assert len(examples) == 2
    for example in examples:
        done = python("-c", example + "print(session.get_providers()[0])")
        assert (done.stdout, done.stderr) == ("AnysizeExecutionProvider\n", "")
