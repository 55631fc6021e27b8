"""An engine on a GPU: memory, streams, graphs, fallbacks and errors."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_void_p

import numpy as np
import pytest

import anysize
from tests.cuda.driver import Lent, call, counts, download, is_emulated, new_stream, pinned, used_memory
from tests.support import random_tilings
from tests.support.command import anysize_command, run_python
from tests.support.matching import OnnxRuntime, assert_matches
from tests.support.models import identity, make_model, node, pyramid, random, save, small_net


def load(model, device="cuda", **options):
    return anysize.load(model.SerializeToString(), device, **options)


def downloaded(outputs, stream=1):
    return {name: download(value, stream) for name, value in outputs.items()}


def test_one_engine_file_serves_both_devices(tmp_path):
    load(small_net(), "cpu").save(tmp_path / "net.engine")
    engine = pickle.loads(pickle.dumps(anysize.load(tmp_path / "net.engine", "cuda")))
    assert (engine.device, engine.fallbacks) == ("cuda", [])
    for shape in [(1, 3, 20, 31), (2, 3, 5, 4), (1, 3, 1, 1)]:
        assert_matches(engine.run(random(*shape)), OnnxRuntime(small_net()).run(random(*shape)))
    assert engine.run(random(0, 3, 8, 8))["features"].shape == (0, 8, 4, 4)


@pytest.mark.parametrize("precision", ["fp32", "tf32", "fp16"])
def test_every_card_runs_every_precision(precision):
    x = random(1, 3, 18, 21)
    want = OnnxRuntime(small_net()).run(x)["features"]
    for gpu in range(anysize.usable_gpus()):
        got = load(small_net(), f"cuda:{gpu}", precision=precision).run(x)["features"]
        assert got.dtype == np.float32
        assert np.linalg.norm(got - want) < (1e-5 if precision == "fp32" else 2e-3) * np.linalg.norm(want)


@pytest.mark.parametrize("seed", range(1, 16))
def test_random_graphs_give_the_same_in_tiles(seed):
    random_tilings.check(seed, "cuda")


def test_a_tiled_run_keeps_the_cards_memory_within_the_limit():
    x, limit = random(1, 3, 500, 600), 4 << 20
    engine = load(small_net(), tiled=True, memory_limit=limit)
    assert engine.memory_needed(x.shape) > 2 * limit
    before, used = used_memory(), []
    assert_matches(engine.run(x, progress=lambda _: used.append(used_memory())), OnnxRuntime(small_net()).run(x))
    assert len(used) > 2
    if is_emulated():
        assert max(used) - before <= limit
    with pytest.raises(anysize.ShapeError, match="a tiled run takes its inputs and `out` on the host"):
        engine.run(Lent(x))


def test_tensors_stay_on_the_gpu_and_on_the_callers_stream():
    engine, stream, other = load(small_net()), new_stream(), new_stream()
    inputs = [Lent(random(1, 3, side, 9)) for side in (12, 7, 10)]
    # Nothing waits between these, and they share one arena.
    results = [engine.run(x, stream=own) for x, own in zip(inputs, [stream, other, 0], strict=True)]
    for x, outputs in reversed(list(zip(inputs, results, strict=True))):
        assert_matches(downloaded(outputs, other), OnnxRuntime(small_net()).run(x.array))


def test_an_output_feeds_another_engine_and_outlives_its_own():
    x, double = Lent(random(2, 3, 4, 5)), make_model([node("Add", "x x", "y")], {"x": list("NCHW")}, ["y"])
    first = load(double).run(x, stream=new_stream())["y"]
    assert_matches(download(load(double).run(first)["y"]), 4 * x.array)


def test_an_input_that_is_dropped_is_not_reused_before_it_is_read():
    double = make_model([node("Add", "x x", "y")], {"x": list("HW")}, ["y"])
    first, second, streams = load(double), load(double), [new_stream(), new_stream()]
    inputs = [Lent(random(4, 5, seed=seed)) for seed in range(3)]
    results = [second.run(first.run(x, stream=streams[0])["y"], stream=streams[1])["y"] for x in inputs]
    call("cuStreamSynchronize", c_void_p(streams[0]))
    for x, y in zip(inputs, results, strict=True):
        assert_matches(download(y), 4 * x.array)


def test_streams_that_cannot_be_ordered_are_refused():
    engine, x, stream = load(identity(rank=2)), Lent(random(3, 4)), new_stream()
    engine.run(x, stream=stream)
    with pytest.raises(anysize.Error, match="per-thread default stream"):
        engine.run(x, stream=2)
    call("cuStreamBeginCapture_v2", c_void_p(stream), 2)
    with pytest.raises(anysize.Error, match="cannot be captured"):
        engine.run(x, stream=stream)
    call("cuStreamEndCapture", c_void_p(stream), byref(c_void_p()))
    assert_matches(download(engine.run(x, stream=stream)["y"]), x.array)


def test_outputs_go_into_the_callers_memory_on_either_side_at_any_alignment():
    x, scores = Lent(random(1, 3, 8, 8), offset=4), np.empty((1, 8), np.float32)
    features = Lent(np.zeros((1, 8, 4, 4), np.float32), offset=12)
    load(small_net()).run(x, out={"features": features, "scores": scores})
    assert_matches({"features": download(features), "scores": scores}, OnnxRuntime(small_net()).run(x.array))


def test_a_strided_tensor_or_one_on_another_card_is_refused():
    with pytest.raises(TypeError, match="input 'x' is on a GPU, where it must be a contiguous"):
        load(identity(rank=2)).run(Lent(random(3, 4), strides=(1, 3)))
    if anysize.usable_gpus() > 1:
        with pytest.raises(anysize.ShapeError, match="input 'x' is on cuda:0, but the engine runs on cuda:1"):
            load(identity(rank=2), "cuda:1").run(Lent(random(3, 4)))


def test_a_new_size_neither_allocates_nor_waits_nor_builds_anything():
    engine, inputs = load(pyramid()), [Lent(random(1, 3, side, 16)) for side in (32, 8, 28, 12, 20)]
    engine.run(inputs[0])
    calls = ["cuMemAllocAsync", "cuMemHostAlloc", "cuModuleGetFunction", "cuGraphCreate"]
    calls += ["cuStreamSynchronize", "cuEventSynchronize", "cuCtxSynchronize"]
    before = counts(*calls)
    for x in inputs[1:]:
        engine.run(x)
    assert list(counts(*calls) - before) == [0] * len(calls)


def test_a_repeated_size_goes_as_one_graph_whatever_its_tensors_are():
    engine, oracle = load(pyramid()), OnnxRuntime(pyramid())
    inputs = [Lent(random(1, 3, side, 8, seed=seed)) for seed, side in enumerate([8] * 5 + [256] + [8] * 4)]
    engine.run(inputs[5])
    before = counts("cuGraphCreate", "cuGraphLaunch") if is_emulated() else None
    results = [engine.run(x) for x in inputs]
    for x, outputs in zip(inputs, results, strict=True):
        assert_matches(downloaded(outputs), oracle.run(x.array))
    assert before is None or list(counts("cuGraphCreate", "cuGraphLaunch") - before) == [1, 7]


@pytest.mark.parametrize(
    ("sizes", "built", "launched"),
    [
        ([0, 1] * 6, 2, 8),
        ([0, 0, 0, 1] * 4, 2, 12),
        ([0] * 3 + list(range(1, 40)) + [0], 1, 2),
        # Once graphs are dropped before they have paid off, a size needs more than three runs to get one.
        (sorted(list(range(30)) * 3), 17, 17),
    ],
    ids=["alternating", "one now and then", "after many others", "three of each"],
)
def test_graphs_are_kept_for_several_sizes(sizes, built, launched):
    # So many launches that those of another size are not simply patched.
    nodes = [node("Softmax", f"x{i}", f"x{i + 1}", axis=i % 2) for i in range(18)]
    model = make_model(nodes, {"x0": ["H", 2]}, ["x18"])
    engine, oracle = load(model), OnnxRuntime(model)
    engine.run(random(99, 2))
    before = counts("cuGraphCreate", "cuGraphLaunch") if is_emulated() else None
    for seed, size in enumerate(sizes):
        x = random(2 + size, 2, seed=seed)
        assert_matches(engine.run(x), oracle.run(x))
    assert before is None or list(counts("cuGraphCreate", "cuGraphLaunch") - before) == [built, launched]


@pytest.mark.parametrize("place", [np.copy, pinned])
@pytest.mark.parametrize(("length", "runs"), [(5, 80), (40_000, 2), (270_000, 1)])
def test_a_host_input_may_change_as_soon_as_the_run_returns(place, length, runs):
    """With more runs than there are staging slots, with an input that takes two slots, and with one too large."""
    nodes = [node("Slice", "host start end axis", "tail"), node("Add", "card tail", "y")]
    ends = {"start": np.array([-5]), "end": np.array([length]), "axis": np.array([1])}
    engine = load(make_model(nodes, {"card": [1, 5], "host": [1, length]}, ["y"], ends))
    card, host, stream, results = Lent(random(1, 5)), place(np.zeros((1, length), np.float32)), new_stream(), []
    for run in range(runs):
        host[...] = run
        results.append(engine.run({"card": card, "host": host}, stream=stream)["y"])
    host[...] = np.nan
    for run, y in enumerate(results):
        assert_matches(download(y), card.array + np.float32(run))


def test_freeing_memory_waits_for_its_own_work_and_for_no_other_stream():
    bystander, stream, whole_card = load(small_net()), new_stream(), ["cuCtxSynchronize", "cuMemFree_v2"]
    waiting = Lent(random(1, 3, 5, 5))
    unfinished = bystander.run(waiting, stream=new_stream())
    before = counts(*whole_card) if is_emulated() else None

    engine, inputs = load(small_net()), [Lent(random(1, 3, side, side)) for side in (4, 16, 32)]
    for x in inputs:
        outputs = engine.run(x, stream=stream)
    engine.release_memory()
    # Its weights, its arena and the first output are all freed with work pending.
    engine.run(inputs[0], stream=stream)
    last = load(identity(rank=2)).run(outputs["scores"], stream=stream)["y"]
    del engine, outputs

    assert before is None or list(counts(*whole_card) - before) == [0, 0]
    assert_matches(download(last), OnnxRuntime(small_net()).run(inputs[-1].array)["scores"])
    assert_matches(downloaded(unfinished), OnnxRuntime(small_net()).run(waiting.array))


def test_an_output_may_be_dropped_while_its_stream_is_captured():
    engine, x, stream = load(identity(rank=2)), Lent(random(3, 4)), new_stream()
    outputs = engine.run(x, stream=stream)
    call("cuStreamBeginCapture_v2", c_void_p(stream), 2)
    del outputs
    call("cuStreamEndCapture", c_void_p(stream), byref(c_void_p()))
    engine.release_memory()
    assert_matches(download(engine.run(x, stream=stream)["y"]), x.array)


def test_memory_stays_flat_over_a_thousand_sizes_and_can_be_given_back():
    model = make_model([node("Relu", "x", "r"), node("Softmax", "r", "y")], {"x": ["H", "W"]}, ["y"])
    if not is_emulated():
        pytest.skip("a real card counts the memory of the driver and of other processes too")
    engine = load(model)
    empty = used_memory()
    engine.run(random(25, 40))
    full = used_memory()
    for index in range(1000):
        engine.run(random(1 + index // 40, 1 + index % 40))
    assert used_memory() <= full
    engine.release_memory()
    assert used_memory() <= empty


def test_out_of_memory_gives_the_bytes_and_leaves_the_engine_usable():
    nodes = [node("Expand", "x shape", "wide"), node("Relu", "wide", "active"), node("ReduceMax", "active", "y")]
    engine = load(make_model(nodes, {"x": ["H", 1]}, ["y"], {"shape": np.array([1, 2**16])}))
    with pytest.raises(anysize.Error, match=r"out of memory on cuda:0: 512.0 GiB \(549755813888 bytes\) are needed"):
        engine.run(np.ones((2**20, 1), np.float32))
    assert engine.run(np.full((1, 1), 3, np.float32))["y"] == 3


def test_a_node_without_a_kernel_falls_back_visibly(tmp_path):
    nodes = [
        node("Relu", "x", "a"),
        node("Atan", "a", "s", "wave"),
        node("Sinh", "s", "b", "next"),
        node("Add", "a b", "c"),
    ]
    model = make_model([*nodes, node("NonZero", "a", "where", name="find")], {"x": ["H", "W"]}, ["c", "where"])
    engine = load(model)
    assert engine.fallbacks == ["Atan 'wave'", "Sinh 'next'", "NonZero 'find'"]
    assert_matches(engine.run(random(5, 7)), OnnxRuntime(model).run(random(5, 7)))
    path = save(model, tmp_path / "model.onnx")
    table = anysize_command("bench", path, "--device", "cuda", "--shape", "x=5x7", "--runs", "1", "--per-op").stdout
    assert all(kernel in table for kernel in ["cuda-elementwise", "download", "reference", "upload"])


@pytest.mark.parametrize("op", ["Gather", "GatherElements", "ScatterElements"])
def test_an_index_out_of_range_is_an_error_that_names_its_node(op):
    reads = "x places" + " at" * op.startswith("Scatter")
    nodes = [node("Cast", "at", "places", to=7), node(op, reads, "y", name="pick", axis=1)]
    model = make_model(nodes, {"x": [2, "W"], "at": [2, 2]}, ["y"])
    engine, x = load(model), random(2, 5)
    for index in (5, -6, 2**60):
        with pytest.raises(anysize.Error, match=f"^{op} 'pick': index {index} is out of range for an axis of 5$"):
            engine.run({"x": x, "at": np.array([[0, 1], [index, 2]], np.float32)})
    inputs = {"x": x, "at": np.array([[4, -5], [0, 1]], np.float32)}
    assert_matches(engine.run(inputs), OnnxRuntime(model).run(inputs))


def test_a_run_that_does_not_wait_gathers_nan_for_an_index_out_of_range():
    nodes = [node("Cast", "at", "places", to=7), node("GatherElements", "x places", "y", axis=1)]
    engine, x = load(make_model(nodes, {"x": [1, "W"], "at": [1, 2]}, ["y"])), random(1, 5)
    got = engine.run({"x": Lent(x), "at": np.array([[3, 5]], np.float32)})["y"]
    np.testing.assert_array_equal(download(got), [[x[0, 3], np.nan]])
    assert engine.run({"x": x, "at": np.array([[3, 4]], np.float32)})["y"].tolist() == x[:, 3:].tolist()


@pytest.mark.parametrize(("divisor", "fallbacks"), [(7, []), (0, ["Div 'share'"])])
def test_integers_are_divided_on_the_card_only_by_what_cannot_fail(divisor, fallbacks):
    nodes = [node("Cast", "x", "whole", to=7), node("Div", "whole by", "y", name="share")]
    assert load(make_model(nodes, {"x": ["H", 2]}, ["y"], {"by": np.array([3, divisor])})).fallbacks == fallbacks


def test_attention_needs_memory_linear_in_its_tokens():
    nodes = [node("Transpose", "x", "keys", perm=[0, 2, 1]), node("MatMul", "x keys", "scores")]
    nodes += [node("Softmax", "scores", "weights"), node("MatMul", "weights x", "y")]
    engine = load(make_model(nodes, {"x": [1, "T", 64]}, ["y"]), precision="fp16")
    assert engine.memory_needed((1, 100_000, 64)) <= 4 * 100_000 * 64 * 4


def test_threads_share_an_engine():
    engine, inputs = load(small_net()), [random(1, 3, side, 6) for side in range(1, 17)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(engine.run, inputs))
    for x, outputs in zip(inputs, results, strict=True):
        assert np.array_equal(outputs["features"], engine.run(x)["features"])


@pytest.mark.parametrize(
    ("device", "environment", "words"),
    [
        ("cuda:99", {}, "there is no cuda:99"),
        ("cuda", {"CUDA_VISIBLE_DEVICES": ""}, "driver finds none"),
        ("cuda", {"ANYSIZE_CUDA_LIBRARY": "/nowhere/libanysize_cuda.so"}, "kernels for it are missing"),
        ("cuda", {"ANYSIZE_CUDA_LIBRARY": "libm.so.6"}, "another version of anysize"),
        ("cuda", {"EMULATED_DRIVER_VERSION": "11080"}, "driver is for CUDA 11"),
    ],
)
def test_an_error_says_what_is_missing(tmp_path, device, environment, words):
    if "EMULATED_DRIVER_VERSION" in environment and not is_emulated():
        pytest.skip("only the emulator can be older than it is")
    program = f"import anysize; anysize.load({str(save(identity(), tmp_path / 'model.onnx'))!r}, {device!r})"
    assert words in run_python("-c", program, env=environment, expect=1).stderr
