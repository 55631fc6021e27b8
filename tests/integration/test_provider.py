"""The plugin, in ONNX Runtime, against ONNX Runtime alone. test_provider_oldest.py runs this file in 1.24 too."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

import anysize
from tests.python import test_real_models as real
from tests.support.command import run_program
from tests.support.data import photo, real_model, zoo_model
from tests.support.matching import OnnxRuntime, assert_matches
from tests.support.models import make_model, node, pyramid, random, small_net, two_inputs, value_info
from tests.support.provider import WithPlugin, library_path

PICTURE = {"x": ["N", 3, "H", "W"]}
PICTURES = [random(1, 3, 9, 14), random(2, 3, 21, 6)]


def conv(source, result, weight="w"):
    return node("Conv", [source, weight], result, pads=[1] * 4)


def lacking(source, result):
    """An operator that anysize lacks, and whose shape ONNX Runtime infers."""
    return node("Binarizer", source, result, domain="ai.onnx.ml", threshold=0.25)


def through_a_sequence(source, result):
    """Two more, after which ONNX Runtime knows no rank."""
    return [node("SequenceConstruct", [source, "zero_float"], "list"), node("SequenceAt", "list zero", result)]


def model_of(nodes, inputs=PICTURE, outputs=("y",), **weights):
    usual = {"w": random(3, 3, 3, 3) / 5, "zero": np.int64(0), "zero_float": np.float32(0)}
    read = {name for each in nodes for name in each.input}
    return make_model(nodes, inputs, list(outputs), {name: usual[name] for name in usual.keys() & read} | weights)


def check(model, feeds=PICTURES, **options):
    __tracebackhide__ = True
    plugin, oracle = WithPlugin(model, **options), OnnxRuntime(model)
    for feed in feeds:
        assert_matches(plugin.run(feed), oracle.run(feed))
    return plugin


def settings_with(**attributes):
    settings = onnxruntime.SessionOptions()
    for name, value in attributes.items():
        setattr(settings, name, value)
    return settings


def test_a_whole_model_is_compiled_once_and_gives_anysizes_own_bits(tmp_path, monkeypatch):
    monkeypatch.setenv("ANYSIZE_DUMP", str(tmp_path))
    plugin = check(small_net())
    assert len(plugin.taken) == 1 and plugin.left == []
    assert sum("stem" in plan.read_text() for plan in tmp_path.glob("*-plan.txt")) == 1
    np.testing.assert_equal(plugin.run(PICTURES[0]), anysize.load(small_net().SerializeToString()).run(PICTURES[0]))


def test_the_library_exports_only_its_entry_points():
    listed = run_program("nm", "--dynamic", "--defined-only", "--just-symbols", library_path()).stdout
    assert listed.split() == ["CreateEpFactories", "ReleaseEpFactory"]


def test_an_operator_that_anysize_lacks_splits_the_model_and_is_logged(capfd):
    nodes = [conv("x", "a"), lacking("a", "b\x1b[2J"), conv("b\x1b[2J", "c"), node("Add", "a c", "y")]
    plugin = check(model_of(nodes))
    assert (plugin.taken, plugin.left) == ([["Add", "Conv"], ["Conv"]], ["Binarizer"])
    log = capfd.readouterr().err
    assert "anysize takes 3 of 4 nodes, in 2 subgraphs" in log
    assert r"Binarizer 'b\u001b[2J': anysize lacks the operator ai.onnx.ml.Binarizer" in log


def test_branches_beside_a_declined_node_join_one_subgraph():
    nodes = [lacking("x", "a"), conv("x", "b"), lacking("b", "c"), conv("a", "d"), node("Sum", "b c d", "y")]
    assert check(model_of(nodes)).taken == [["Conv"], ["Conv", "Sum"]]


def test_a_node_that_fails_to_compile_is_declined_alone(capfd):
    norm = node("LayerNormalization", "a scale", "b", axis=1, remark=1)
    plugin = check(
        model_of([conv("x", "a"), norm, conv("b", "y")], {"x": [1, 3, 9, 14]}, scale=random(3, 9, 14)), PICTURES[:1]
    )
    assert (plugin.taken, plugin.left) == ([["Conv"], ["Conv"]], ["LayerNormalization"])
    assert "'remark'" in capfd.readouterr().err


def test_a_model_of_which_anysize_can_take_nothing_runs():
    text = make_model([node("Concat", "x x", "y", axis=0)], {}, ["y"])
    text.graph.input.append(helper.make_tensor_value_info("x", onnx.TensorProto.STRING, ["N"]))
    plugin = WithPlugin(text)
    assert plugin.taken == [] and plugin.run(np.array(["a", "b"]))["y"].tolist() == ["a", "b", "a", "b"]


def test_reshapes_between_declined_nodes_are_left_where_they_cost_nothing():
    nodes = [lacking("x", "a"), node("Flatten", "a", "b"), lacking("b", "c"), node("Neg", "c", "y")]
    assert check(model_of(nodes)).taken == [["Neg"]]


def test_a_weights_own_nodes_go_with_its_reader():
    nodes = [conv("x", "a"), lacking("a", "b"), node("DequantizeLinear", "bytes step", "v"), conv("b", "y", "v")]
    model = model_of(nodes, bytes=np.int8(random(3, 3, 3, 3) * 20), step=np.float32(0.01))
    assert check(model).taken == [["Conv"], ["Conv", "DequantizeLinear"]]


def test_a_value_of_unknown_rank_is_taken_at_each_rank_that_comes():
    nodes = [*through_a_sequence("x", "a"), node("Softmax", "a", "y")]
    plugin = check(model_of(nodes, {"x": None}), [*PICTURES, random(5, 2), random(7), PICTURES[0]])
    assert plugin.taken == [["Softmax"]]
    assert check(model_of([*through_a_sequence("x", "a"), conv("a", "y")])).taken == [["Conv"]]


def test_a_stale_note_of_an_inner_shape_does_no_harm():
    model = model_of([lacking("x", "a"), conv("a", "y")])
    model.graph.value_info.append(value_info("a", [1, 3, 9, 14]))
    assert check(model).taken == [["Conv"]]


def test_sizes_that_the_data_decides():
    nodes = [node("Greater", "x level", "mask"), node("NonZero", "mask", "y"), node("Neg", "x", "z")]
    feeds = [{"x": x, "level": np.array(level, np.float32)} for x in PICTURES for level in (0, 1.5, 99)]
    plugin = check(model_of(nodes, PICTURE | {"level": []}, ["y", "z"]), feeds)
    assert plugin.left == []


def test_an_empty_batch():
    assert check(small_net(), [random(0, 3, 8, 8)]).left == []


@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.int8, np.uint8, np.int32, np.int64, np.bool_])
def test_each_type_crosses(dtype):
    model = model_of([node("Concat", "x more", "y", axis=0)], {"x": (dtype, ["N"])}, more=np.ones(2, dtype))
    assert check(model, [np.arange(5).astype(dtype)]).taken == [["Concat"]]


def branch(nodes, output):
    return helper.make_graph(nodes, output, [], [helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, None)])


def choice(taken, otherwise):
    return node("If", "flag", "y", then_branch=taken, else_branch=otherwise)


FLAGGED = PICTURE | {"flag": (np.bool_, [])}
BOTH_WAYS = [{"x": x, "flag": np.array(flag)} for x in PICTURES for flag in (True, False)]


def test_control_flow_is_taken_whole_with_what_it_captures():
    nodes = [conv("x", "a"), choice(branch([conv("a", "b")], "b"), branch([node("Sub", "a x", "c")], "c"))]
    assert check(model_of(nodes, FLAGGED), BOTH_WAYS).taken == [["Conv", "If"]]


def test_a_loop_is_taken_whole():
    inputs = [value_info("i", (np.int64, [])), value_info("go", (np.bool_, [])), value_info("state", None)]
    outputs = [value_info("again", (np.bool_, [])), value_info("next", None)]
    body = helper.make_graph([node("Identity", "go", "again"), conv("state", "next")], "body", inputs, outputs)
    model = model_of([node("Loop", ["turns", "", "x"], "y", body=body)], turns=np.int64(3), w=random(3, 3, 3, 3) / 5)
    assert check(model).taken == [["Loop"]]


@pytest.mark.parametrize(
    "inner",
    [lacking("a", "b"), node("Flatten", "a", "b"), node("Add", "a outer", "b")],
    ids=["lacking", "another rank", "captured from the host"],
)
def test_control_flow_that_anysize_cannot_take_is_left(inner):
    nodes = [lacking("x", "outer"), conv("x", "a"), choice(branch([inner], "b"), branch([node("Neg", "a", "c")], "c"))]
    assert check(model_of(nodes, FLAGGED), BOTH_WAYS).taken == [["Conv"]]


def test_a_choice_of_ranks_after_an_unknown_rank_is_left():
    branches = branch([node("Unsqueeze", "a axis", "b")], "b"), branch([node("Neg", "a", "c")], "c")
    nodes = [*through_a_sequence("x", "s"), node("Relu", "s", "a"), choice(*branches)]
    assert check(model_of(nodes, FLAGGED, axis=[0]), BOTH_WAYS).taken == [["Relu"]]


def test_a_heavy_node_that_onnxruntime_runs_far_faster_is_left(capfd):
    nodes = [node("Relu", "x", "a"), node("ConvTranspose", "a v", "y", strides=[2, 2, 2])]
    model = model_of(nodes, {"x": [1, 4, "D", "H", "W"]}, v=random(4, 2, 2, 2, 2))
    assert check(model, [random(1, 4, 3, 5, 6)]).left == ["ConvTranspose"]
    assert "several times faster" in capfd.readouterr().err


def test_a_squeeze_of_unnamed_axes_follows_the_batch():
    nodes = [conv("x", "a"), node("GlobalMaxPool", "a", "b"), node("Squeeze", "b", "y")]
    assert check(model_of(nodes)).left == ["Squeeze"]


def test_a_models_own_function_is_taken():
    twice = helper.make_function(
        "mine", "Twice", ["a"], ["b"], [node("Add", "a a", "b")], [helper.make_opsetid("", 17)]
    )
    model = model_of([conv("x", "c"), node("Twice", "c", "y", domain="mine")])
    model.functions.append(twice)
    assert check(model).taken == [["Add", "Conv"]]


@pytest.mark.parametrize("channels", [3, 64])
def test_a_weight_that_is_also_an_input_may_be_replaced(channels):
    weight = random(channels, 3, 3, 3)
    model = model_of([conv("x", "y")], PICTURE | {"w": weight}, w=weight)
    plugin, oracle, x, mine = WithPlugin(model), OnnxRuntime(model), PICTURES[0], weight.copy()
    for feed in [{"x": x, "w": mine}, {"x": x}, {"x": x, "w": mine}, {"x": x}, {"x": x, "w": mine}]:
        assert_matches(plugin.run(feed), oracle.run(feed))
        mine[-1, -1] += 1
    assert plugin.left == []


def test_external_weights_come_from_the_host(tmp_path):
    onnx.save(small_net(), tmp_path / "net.onnx", save_as_external_data=True, size_threshold=0)
    assert check(tmp_path / "net.onnx").left == []


def test_outputs_go_to_the_callers_own_buffers():
    plugin, x, scores = WithPlugin(small_net()), PICTURES[1], np.zeros((2, 8), np.float32)
    binding = plugin.session.io_binding()
    binding.bind_cpu_input("input", x)
    binding.bind_output("scores", "cpu", 0, np.float32, scores.shape, scores.ctypes.data)
    plugin.session.run_with_iobinding(binding)
    assert_matches(scores, OnnxRuntime(small_net()).run(x)["scores"])


def test_a_bad_size_gives_the_rule_and_leaves_the_session_usable():
    plugin = WithPlugin(pyramid())
    with pytest.raises(InvalidArgument, match=r"(?s)Add 'join' joins heights.*that work: 8 and 12"):
        plugin.run(random(1, 3, 9, 8))
    assert_matches(plugin.run(random(1, 3, 12, 8)), OnnxRuntime(pyramid()).run(random(1, 3, 12, 8)))


def test_options_reach_the_engine():
    limited = WithPlugin(small_net(), memory_limit="1M", winograd="False")
    limited.run(random(1, 3, 16, 16))
    with pytest.raises(Exception, match="limit"):
        limited.run(random(1, 3, 512, 512))
    narrow = WithPlugin(two_inputs(), profiles="image=1x3x4x4:1x3x8x8:1x3x9x9;gain=1:1:9")
    narrow.run({"image": random(1, 3, 9, 9), "gain": random(9)})
    with pytest.raises(InvalidArgument, match="profile"):
        narrow.run({"image": random(1, 3, 10, 9), "gain": random(9)})


def test_a_size_over_the_limit_runs_in_tiles_if_asked_to():
    check(small_net(), [random(1, 3, 900, 1100)], tiled="true", memory_limit="16M")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"thread": "2"}, "there is no option 'thread'"),
        ({"threads": "two"}, "threads is 'two'"),
        ({"device": "tpu"}, "tpu"),
        ({"fit": "pad"}, "'fit' cannot be a provider option"),
        ({"unfreeze": "true"}, "'unfreeze' cannot be a provider option"),
    ],
)
def test_a_bad_option_is_named(options, cause):
    with pytest.raises(Exception, match=cause):
        WithPlugin(small_net(), **options)


def seconds_by_thread():
    def seconds(thread):
        with open(f"/proc/self/task/{thread}/schedstat") as counts:
            return int(counts.read().split()[0]) / 1e9

    return {int(thread): seconds(thread) for thread in os.listdir("/proc/self/task")}


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("is_split", [False, True])
def test_it_runs_on_the_sessions_threads_and_starts_none(threads, is_split):
    model = small_net()
    if is_split:
        model = model_of([conv("x", "a"), node("GlobalMaxPool", "a", "b"), lacking("b", "y")])
    settings = settings_with(intra_op_num_threads=threads)
    settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
    others = seconds_by_thread().keys() - {threading.get_native_id()}
    plugin, x = WithPlugin(model, settings, **({"threads": "8"} if is_split else {})), random(1, 3, 700, 700)
    before = seconds_by_thread()
    for _ in range(40):
        plugin.run(x)
    worked = {thread: seconds - before.get(thread, 0) for thread, seconds in seconds_by_thread().items()}
    ours = [seconds for thread, seconds in worked.items() if thread not in others]
    assert len(ours) == threads
    assert threads == 1 or len(os.sched_getaffinity(0)) == 1 or sorted(ours)[-2] > 0.002


def test_given_a_number_of_threads_it_leaves_the_sessions_idle():
    settings = settings_with(intra_op_num_threads=3)
    settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
    others = seconds_by_thread().keys()
    plugin, x = WithPlugin(small_net(), settings, threads="2"), random(1, 3, 700, 700)
    sessions = seconds_by_thread().keys() - others
    before = seconds_by_thread()
    for _ in range(40):
        plugin.run(x)
    after = seconds_by_thread()
    assert len(sessions) >= 2 and sorted(after[thread] - before[thread] for thread in sessions)[1] < 0.001


def test_threads_share_a_session():
    model = model_of([conv("x", "a"), *through_a_sequence("a", "b"), conv("b", "y")])
    plugin, oracle = WithPlugin(model, settings_with(intra_op_num_threads=2)), OnnxRuntime(model)
    pictures = [random(1, 3, 20 + number, 90 - number) for number in range(60)]
    with ThreadPoolExecutor(4) as pool:
        for x, got in zip(pictures, pool.map(plugin.run, pictures), strict=True):
            assert_matches(got, oracle.run(x))


@pytest.mark.parametrize("name", real.MODELS)
def test_a_real_model_is_taken_whole(name):
    oracle, plugin = OnnxRuntime(real_model(name)), WithPlugin(real_model(name))
    x = real.picture_for(name, oracle)
    assert_matches(plugin.run(x), oracle.run(x))
    assert plugin.left == []


def test_a_real_detector_with_top_k_finds_the_same_set():
    inputs = {"images": photo("coffee", (320, 320)), "orig_target_sizes": np.array([[600, 400]])}
    plugin = WithPlugin(real_model(real.DETR))
    real.assert_same_detections(plugin.run(inputs), OnnxRuntime(real_model(real.DETR)).run(inputs))
    assert plugin.left == []


@pytest.mark.parametrize(
    "name", ["skip_unet", "skip_unet_opset9", "craft", "craft_opset10", "mobilenet_v2", "resnet50", "lraspp"]
)
def test_a_network_of_the_zoo_is_taken_whole(name):
    pictures = [np.random.default_rng(0).random(shape, np.float32) for shape in [(1, 3, 97, 131), (2, 3, 32, 48)]]
    assert check(zoo_model(name), pictures).left == []
