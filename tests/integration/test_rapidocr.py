"""RapidOCR, a client of onnxruntime that we did not write, reads the same text through anysize."""

import functools

import pytest

from tests.support.command import run_python
from tests.support.data import ROOT, data_path
from tests.support.offline import offline
from tests.support.provider import library_path


@functools.cache
def read(runtime, *launcher):
    example = [ROOT / "examples/read_text.py", data_path("photos/page.png"), "--runtime", runtime]
    done = run_python("-X", "importtime", *launcher, *example, prefix=offline())
    assert ("onnxruntime.capi" in done.stderr) == (runtime == "onnxruntime")
    scores, lines = zip(*(line.split(" ", 1) for line in done.stdout.splitlines()), strict=True)
    return list(map(float, scores)), lines


def test_it_reads_the_same_text():
    (scores, lines), (want_scores, want_lines) = read("anysize"), read("onnxruntime")
    assert lines == want_lines and "Region-based segmentation" in lines
    assert scores == pytest.approx(want_scores, abs=2e-4)


def test_it_reads_the_same_text_through_the_plugin(tmp_path, monkeypatch):
    library_path()
    want_scores, want_lines = read("onnxruntime")
    monkeypatch.setenv("ANYSIZE_DUMP", str(tmp_path))
    scores, lines = read("onnxruntime", "-m", "anysize.provider")
    assert lines == want_lines and scores == pytest.approx(want_scores, abs=2e-4)
    assert sum("Conv" in plan.read_text() for plan in tmp_path.glob("*-plan.txt")) == 3
