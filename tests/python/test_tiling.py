"""Runs in pieces: their results, their memory and scratch, their refusals, and what `check` says of them."""

import re
import signal
import subprocess
import sys

import numpy as np
import pytest
from onnx import helper

import anysize
from tests.support import random_tilings
from tests.support.command import run_python
from tests.support.data import ROOT, photo, real_model
from tests.support.matching import OnnxRuntime, assert_matches
from tests.support.models import make_model, node, pyramid, random, save, small_net
from tests.support.random_tilings import worst_error

PICTURE = {"x": ["N", 3, "H", "W"]}


def load(model, **options):
    return anysize.load(model.SerializeToString(), **options)


def stack(layers, channels=16, between=()):
    """3x3 convolutions from 'x' to 'y', with the operators of `between` after each."""
    nodes, weights, last = [], {"one": np.ones(channels, np.float32)}, "x"
    for i in range(layers):
        inputs, outputs = channels if i else 3, channels if i + 1 < layers else 3
        weights[f"w{i}"] = random(outputs, inputs, 3, 3, seed=i) / np.float32(3 * inputs**0.5)
        nodes.append(node("Conv", [last, f"w{i}"], last := f"c{i}", name=f"conv{i}", pads=[1] * 4))
        for op in between if i + 1 < layers else []:
            parameters = ["one", "one"] if op == "InstanceNormalization" else []
            nodes.append(node(op, [last, *parameters], last := f"{op}{i}", name=f"{op}{i}"))
    return make_model([*nodes, node("Identity", last, "y")], PICTURE, ["y"], weights)


def normed():
    return stack(3, between=["InstanceNormalization", "Relu"])


def run_in_pieces(model, inputs, share=4, **options):
    """Under a share of the memory that a whole run needs. Asserts that it is the whole run's result."""
    whole = anysize.load(model)
    needed = whole.memory_needed({name: array.shape for name, array in inputs.items()})
    reports = []
    got = anysize.load(model, tiled=True, memory_limit=needed // share, **options).run(inputs, progress=reports.append)
    assert (reports[0], reports[-1]) == (0, 1)
    assert reports == sorted(reports)
    for name, want in whole.run(inputs).items():
        assert worst_error(got[name], want) <= 1e-4
    return got


@pytest.mark.parametrize("first", range(0, 120, 40))
def test_random_graphs_give_the_whole_runs_result(first):
    assert sum(random_tilings.check(seed) for seed in range(first, first + 40)) > 50


def test_instance_norms_take_the_statistics_of_the_whole_picture():
    # Brighter towards one corner, so that each tile's own statistics are far from the picture's.
    x = random(1, 3, 201, 263) + 20 * np.linspace(0, 1, 263, dtype=np.float32)
    got = run_in_pieces(normed().SerializeToString(), {"x": x}, share=8)
    assert_matches(got, OnnxRuntime(normed()).run(x))


def test_a_trained_text_detector():
    run_in_pieces(real_model("ppocrv4_det_dynamic"), {"x": 2 * photo("page", (480, 736)) - 1})


def test_a_reach_longer_than_any_tile_costs_little_more_work(tmp_path, monkeypatch):
    model, x = stack(60).SerializeToString(), random(1, 3, 180, 200)
    monkeypatch.setenv("ANYSIZE_DUMP", str(tmp_path))
    run_in_pieces(model, {"x": x}, share=6)
    (schedule,) = tmp_path.glob("*schedule.txt")
    work = sum(map(float, re.findall(r"work (\S+)", schedule.read_text())))
    assert work < 2.5 * anysize.check(model, shapes={"x": x.shape}).to_dict()["at_shape"]["flops"]


def test_a_size_that_fits_runs_as_it_does_without_the_option():
    x, reports = random(1, 3, 40, 50), []
    np.testing.assert_equal(load(normed(), tiled=True).run(x, progress=reports.append), load(normed()).run(x))
    assert reports == []


def test_results_have_the_same_bits_on_any_number_of_threads():
    x = random(1, 3, 150, 170)
    first, *others = (load(normed(), tiled=True, memory_limit=1 << 20, threads=n).run(x) for n in (1, 2, 7, 64))
    for other in others:
        np.testing.assert_equal(other, first)


def test_inputs_and_outputs_may_be_several_and_of_any_kind():
    nodes = [
        node("Conv", "x w", "coarse", pads=[1] * 4, strides=[2, 2]),
        node("Mul", "coarse mask", "masked"),
        node("Mul", "masked gain", "y"),
        node("ArgMax", "y", "classes", axis=1),
        node("ReduceMax", "classes", "top", keepdims=0),
        node("Shape", "y", "shape"),
    ]
    forms = {**PICTURE, "mask": ["N", 1, "h", "w"], "gain": [1]}
    model = make_model(nodes, forms, ["y", "classes", "top", "shape", "mask"], {"w": random(24, 3, 3, 3)})
    inputs = {"x": random(2, 3, 141, 162), "mask": random(2, 1, 71, 81), "gain": random(1)}
    want = run_in_pieces(model.SerializeToString(), inputs)
    engine, out = load(model, tiled=True, memory_limit=200_000), np.zeros_like(want["classes"])
    assert list(engine.run(inputs, outputs=["top", "classes"], out={"classes": out})) == ["top", "classes"]
    np.testing.assert_equal(out, want["classes"])
    with pytest.raises(anysize.ShapeError, match="output 'classes' is int64 2x1x71x81, but the memory given"):
        engine.run(inputs, out={"classes": out[:1]})


def test_the_branch_that_a_size_takes_is_tiled_too():
    def branch(name, **attributes):
        nodes = [node("Conv", "x w", f"{name}_wide", **attributes), node("ReduceMax", f"{name}_wide", name, axes=[1])]
        return helper.make_graph(nodes, name, [], [helper.make_empty_tensor_value_info(name)])

    nodes = [
        node("Shape", "x", "height", start=2, end=3),
        node("Shape", "x", "width", start=3),
        node("Greater", "height width", "is_tall"),
        node("If", "is_tall", "y", then_branch=branch("a", strides=[2, 1]), else_branch=branch("b", strides=[1, 2])),
    ]
    model = make_model(nodes, PICTURE, ["y"], {"w": random(64, 3, 3, 3)})
    engine = load(model, tiled=True, memory_limit=500_000)
    for x in [random(1, 3, 190, 101), random(1, 3, 101, 190), random(1, 3, 170, 99)]:
        reports = []
        assert_matches(engine.run(x, progress=reports.append), OnnxRuntime(model).run(x))
        assert len(reports) > 3


def detector():
    """Gives the places where a coarse map is high."""
    nodes = [
        node("Conv", "x w", "wide", pads=[1] * 4),
        node("MaxPool", "wide", "coarse", kernel_shape=[8, 8], strides=[8, 8]),
        node("ReduceMax", "coarse", "peaks", axes=[1]),
        node("Greater", "peaks level", "is_high"),
        node("NonZero", "is_high", "places", name="find"),
    ]
    return make_model(nodes, PICTURE, ["places", "peaks"], {"w": random(32, 3, 3, 3), "level": np.float32(21)})


def test_what_the_data_sizes_runs_whole_after_the_tiles():
    got = run_in_pieces(detector().SerializeToString(), {"x": random(1, 3, 240, 320)})
    assert 10 < got["places"].shape[1] < 1000


def finder():
    nodes = [node("Greater", "x level", "is_high"), node("NonZero", "is_high", "places", name="find")]
    return make_model(nodes, PICTURE, ["places"], {"level": np.float32(3)})


def fourier():
    nodes = [node("Relu", "x", "active"), node("DFT", "active", "spectrum", name="fourier", axis=2)]
    return make_model(nodes, {"x": [1, "H", "W", 1]}, ["spectrum"])


@pytest.mark.parametrize(
    ("model", "shape", "limit", "node", "reason"),
    [
        (fourier, (1, 100, 64, 1), 20_000, "DFT 'fourier'", "cannot run in pieces, since it looks at the whole"),
        (finder, (1, 3, 40, 60), 1000, "NonZero 'find'", "cannot run in pieces, since the data decides"),
        (normed, (1, 3, 30, 30), 100, "Conv 'conv1'", "runs in pieces, but the smallest needs"),
    ],
)
def test_a_refusal_names_the_node_and_a_limit_that_does(model, shape, limit, node, reason):
    with pytest.raises(anysize.ShapeError, match=f"{node} {reason}") as refusal:
        load(model(), tiled=True, memory_limit=limit).run(random(*shape))
    assert (refusal.value.cause, refusal.value.node) == ("memory_limit", node)
    enough = int(re.search(r"a memory limit of \d+K \((\d+) bytes\) would do", str(refusal.value))[1])
    got = load(model(), tiled=True, memory_limit=enough).run(random(*shape))
    assert_matches(got, load(model()).run(random(*shape)))


def test_a_size_that_breaks_a_rule_is_refused_as_always():
    with pytest.raises(anysize.ShapeError, match="Add 'join'"):
        load(pyramid(), tiled=True, memory_limit=1 << 20).run(random(1, 3, 301, 400))


def test_a_refusal_for_memory_points_to_the_option():
    with pytest.raises(anysize.ShapeError, match="tiled=True, or --tiled"):
        load(small_net(), memory_limit=1 << 20).run(random(1, 3, 400, 400))
    assert load(small_net(), tiled=True).output_shapes((1, 3, 90_000, 80_000))["features"] == (1, 8, 45_000, 40_000)


def test_many_items_are_tiled_where_they_must_be():
    items = [random(1, 3, side, side) for side in (20, 200, 30)]
    for got, x in zip(load(normed(), tiled=True, memory_limit=1 << 20).run_many(items), items, strict=True):
        assert_matches(got, load(normed()).run(x))


class Endless:
    """An array that takes no memory."""

    dtype = np.dtype(np.float32)

    def __init__(self, *shape):
        self.shape, self.calls = shape, 0

    def __getitem__(self, box):
        self.calls += 1
        return np.ones([each.stop - each.start for each in box], np.float32)

    def __setitem__(self, box, piece):
        self.calls += 1


def test_an_output_too_large_to_return_is_refused_at_once():
    x = Endless(1, 3, 1 << 20, 1 << 19)
    with pytest.raises(anysize.ShapeError, match=r"output 'y' would be 1x3x1048576x524288(.|\n)*give as `out`"):
        load(stack(2), tiled=True).run(x)
    assert x.calls == 0


def test_the_scratch_file_is_checked_before_anything_is_read(tmp_path):
    x = Endless(1, 3, 200_000, 200_000)
    model = stack(4, channels=256, between=["InstanceNormalization"])
    with pytest.raises(anysize.Error, match=r"needs a scratch file of [\d.]+ TiB, and '.*' has .* free"):
        load(model, tiled=True, scratch=tmp_path).run(x, out={"y": Endless(*x.shape)})
    with pytest.raises(anysize.Error, match=r"cannot make a scratch file in '.*missing': No such file"):
        load(model, tiled=True, scratch=tmp_path / "missing").run(x, out={"y": Endless(*x.shape)})
    assert x.calls == 0


HUGE_RUN = """
import anysize, os, re, sys
from tests.python.test_tiling import Endless

def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10

def report(done):
    files = [os.path.realpath(f"/proc/self/fd/{each}") for each in os.listdir("/proc/self/fd")]
    if sys.argv[3] == "wait" and done > 0.1:
        print(sum(file.startswith(sys.argv[2]) for file in files), flush=True)
        input()

engine = anysize.load(sys.argv[1], tiled=True, memory_limit=24 << 20, scratch=sys.argv[2], threads=2)
engine.run(Endless(1, 3, 8, 8))
open("/proc/self/clear_refs", "w").write("5")
before = peak()
engine.run(Endless(1, 3, 400, 500), out={"y": Endless(1, 3, 400, 500)}, progress=report)
print(peak() - before)
"""


@pytest.fixture
def huge_run(tmp_path):
    (tmp_path / "scratch").mkdir()
    model = stack(5, channels=48, between=["InstanceNormalization", "Relu"])
    return ["-c", HUGE_RUN, save(model, tmp_path / "net.onnx"), tmp_path / "scratch"]


def test_the_process_grows_by_no_more_than_the_limit(huge_run):
    assert int(run_python(*huge_run, "go").stdout) < 24 << 20


def test_a_kill_leaves_no_scratch(huge_run, tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, *huge_run, "wait"], cwd=ROOT, **pipes) as child:
        open_scratch_files = int(child.stdout.readline())
        child.send_signal(signal.SIGKILL)
    assert open_scratch_files == 1
    assert list((tmp_path / "scratch").iterdir()) == []


def test_check_gives_the_reach_that_a_changed_pixel_has():
    nodes = [
        node("Conv", "x w", "a", pads=[2, 1, 2, 1], dilations=[2, 1]),
        node("AveragePool", "a", "b", kernel_shape=[2, 2], strides=[2, 2]),
        node("Conv", "b w", "c", pads=[1] * 4),
        node("Resize", ["c", "", "scales"], "y", mode="linear"),
    ]
    model = make_model(
        nodes, PICTURE, ["y"], {"w": np.ones((3, 3, 3, 3), np.float32), "scales": np.float32([1, 1, 2, 2])}
    )
    x = np.zeros((1, 3, 40, 40), np.float32)
    x[0, 0, 20, 20] = 1
    rows, columns = np.nonzero(OnnxRuntime(model).run(x)["y"][0, 0])
    report = anysize.check(model.SerializeToString())
    assert report.to_dict()["reach"] == {"y": [np.ptp(rows) // 2 + 1, np.ptp(columns) // 2 + 1]}
    assert "y: 6 pixels of the height and 5 pixels of the width" in str(report)
    assert report.to_dict()["whole_picture_nodes"] == []


@pytest.mark.parametrize(
    ("model", "reach", "nodes"),
    [
        (normed, {"y": [3, 3]}, [f"InstanceNormalization 'InstanceNormalization{i}'" for i in range(2)]),
        (small_net, {"features": [3, 3]}, ["GlobalAveragePool 'pooled'"]),
        (detector, {"peaks": [1, 1]}, ["NonZero 'find'"]),
        (fourier, {}, ["DFT 'fourier'"]),
    ],
)
def test_check_names_the_nodes_that_look_at_the_whole_picture(model, reach, nodes):
    report = anysize.check(model().SerializeToString())
    assert (report.to_dict()["reach"], report.to_dict()["whole_picture_nodes"]) == (reach, nodes)
    assert f"the whole picture, through {nodes[0]}" in str(report)
