"""The demo, the docs' Python examples and the benchmark all run."""

import json
import os
import re
import runpy

import numpy as np
import pytest
from PIL import Image

from tests.support.command import COMMAND, run_python
from tests.support.data import ROOT
from tests.support.matching import OnnxRuntime, assert_matches
from tests.support.models import pyramid, save, small_net


@pytest.mark.parametrize(
    "page",
    ["README.md", "docs/python.md", "docs/onnxruntime.md", "docs/check.md", "docs/unfreeze.md", "docs/tiling.md"],
)
def test_the_python_examples_run(page, tmp_path):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert examples
    save(small_net(), tmp_path / "model.onnx")
    assert run_python("-c", "\n".join(examples), cwd=tmp_path).stderr == ""


def test_no_link_is_broken():
    pages = sorted((ROOT / "docs").glob("*.md"))
    for page in [ROOT / "README.md", *pages]:
        links = re.findall(r"\[[^\]\n]+\]\(([\w./-]+)(?:#[\w-]+)?\)", page.read_text())
        assert [link for link in links if not (page.parent / link).exists()] == [], page


def test_the_demo_tells_its_story_in_a_screenful(tmp_path):
    path = f"{COMMAND.parent}{os.pathsep}{os.environ['PATH']}"
    story = run_python(ROOT / "examples/demo.py", ".", env={"PATH": path}, cwd=tmp_path).stdout
    assert re.search("(?s)cannot take.*warning: Resize.*proved  Resize.*1x1x1080x1920", story)
    assert len(story.splitlines()) <= 56 and max(map(len, story.splitlines())) <= 120
    assert float(re.search(r"(?s)--tiled.*differs from the whole one by (\S+)", story)[1]) < 1e-5
    # The same network, as it would have been exported at the picture's own size.
    oracle = OnnxRuntime(runpy.run_path(ROOT / "examples/demo.py")["edge_network"](333, 517))
    with np.load(tmp_path / "out/odd.npz") as outputs, Image.open(tmp_path / "pictures/odd.png") as picture:
        assert_matches(outputs["edges"], oracle.run(np.float32(picture).transpose(2, 0, 1)[None] / 255)["edges"])
    with Image.open(tmp_path / "out/odd.edges.png") as drawing:
        assert drawing.size == (517, 333)


def test_the_benchmark_times_and_checks_free_and_fixed_models(tmp_path):
    models = [save(pyramid(), tmp_path / "free.onnx"), save(small_net((1, 3, 16, 16)), tmp_path / "fixed.onnx")]
    options = ["--sizes", 2, "--rounds", 1, "--peers", "onnxruntime", "--models", tmp_path]
    run_python("-m", "benchmarks.compare", *models, *options, "--json", tmp_path / "figures.json")
    free, fixed = json.loads((tmp_path / "figures.json").read_text())
    assert free["bind_us"] > 0 and fixed["bind_us"] is None
    for report in (free, fixed):
        assert list(report["results"]) == ["anysize", "onnxruntime"] and report["gflop"] > 0
        assert all(result["new_ms"] > 0 and result["fault"] is None for result in report["results"].values())
