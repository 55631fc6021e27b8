"""RapidOCR, a client of onnxruntime that we did not write, reads the same text through anysize."""

import pytest

from tests.support.command import run_python
from tests.support.data import ROOT, data_path
from tests.support.offline import offline


def read(runtime):
    example = [ROOT / "examples/read_text.py", data_path("photos/page.png"), "--runtime", runtime]
    done = run_python("-X", "importtime", *example, prefix=offline())
    assert ("onnxruntime.capi" in done.stderr) == (runtime == "onnxruntime")
    scores, lines = zip(*(line.split(" ", 1) for line in done.stdout.splitlines()), strict=True)
    return list(map(float, scores)), lines


def test_it_reads_the_same_text():
    (scores, lines), (want_scores, want_lines) = read("anysize"), read("onnxruntime")
    assert lines == want_lines and "Region-based segmentation" in lines
    assert scores == pytest.approx(want_scores, abs=2e-4)
