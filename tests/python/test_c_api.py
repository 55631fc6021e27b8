"""The C interface, through the shared library."""

import ctypes
import json
import os
import shutil

import numpy as np
import onnx
import pytest

import anysize
from tests.support.c_api import (
    CONSTANTS,
    FUNCTIONS,
    CError,
    ItemFunction,
    PieceFunction,
    ProgressFunction,
    arrays,
    c,
    describe,
    shapes,
    tensors,
)
from tests.support.command import run_program
from tests.support.data import BUILD, ROOT
from tests.support.matching import OnnxRuntime, assert_matches
from tests.support.models import make_model, node, pyramid, random, save, small_net
from tests.support.pictures import as_input, encoded, scene

# Programs are linked against these names and compiled with these numbers. A later release only adds to them.
RELEASED_FUNCTIONS = """
    version error_message error_cause error_node error_free tensors_new tensors_free tensors_add tensors_read_picture
    tensors_decode_picture tensors_add_sliced tensors_count tensors_name tensors_dtype tensors_rank tensors_shape
    tensors_data tensors_bytes load load_bytes engine_free engine_save engine_inputs engine_outputs engine_metadata
    engine_warning output_shapes memory_needed placement run_options_new run_options_free run_options_select
    run_options_write_to run_options_watch run run_many results_next results_free check unfreeze report_text report_json
    report_findings report_free
"""
RELEASED_CAUSES = "OTHER INTERNAL INVALID_MODEL INVALID_INPUT SIZE_RULE OVERFLOW MEMORY_LIMIT OUT_OF_MEMORY STOPPED"


def load(model, *options):
    content = model.SerializeToString()
    return c.load_bytes(content, len(content), list(options))


def fails(cause, text, function, *arguments):
    __tracebackhide__ = True
    with pytest.raises(CError, match=text) as caught:
        function(*arguments)
    assert caught.value.cause == CONSTANTS[cause]
    return caught.value


def test_the_library_exports_what_the_header_declares_and_all_that_was_released():
    exported = run_program("nm", "--dynamic", "--defined-only", "--just-symbols", BUILD / "lib/libanysize.so").stdout
    assert {name for name in exported.split() if not name.startswith("_Z")} == set(FUNCTIONS)
    assert [f"anysize_{name}" for name in RELEASED_FUNCTIONS.split()] == list(FUNCTIONS)
    assert [CONSTANTS[name] for name in RELEASED_CAUSES.split()] == list(range(9))
    for name in CONSTANTS.keys() - {*RELEASED_CAUSES.split(), "NO_DTYPE"}:
        assert onnx.helper.tensor_dtype_to_np_dtype(CONSTANTS[name]).name == name.lower()
    assert c.version() == anysize.__version__


def test_an_engine_describes_itself_runs_and_is_saved(tmp_path):
    model, x = small_net(), random(2, 3, 37, 20)
    onnx.helper.set_model_props(model, {"names": "cat"})
    c.engine_save(load(model, "extra_outputs", "stem", "extra_outputs", "active", "winograd", "False"), tmp_path / "e")
    engine = c.load(tmp_path / "e", None)
    assert shapes(c.engine_inputs(engine)) == {"input": (-1, 3, -1, -1)}
    assert list(shapes(c.engine_outputs(engine))) == ["features", "scores", "stem", "active"]
    assert (c.engine_metadata(engine, "names"), c.engine_metadata(engine, "other")) == ("cat", None)
    assert c.engine_warning(engine, 0) is None
    native = anysize.load(tmp_path / "e")
    assert c.memory_needed(engine, tensors({"input": x})) == native.memory_needed(x.shape)
    outputs = c.run(engine, tensors({"input": x}), None)
    c.engine_free(engine)
    np.testing.assert_equal(arrays(outputs), native.run(x))


def test_shapes_need_no_data():
    engine = load(make_model([node("NonZero", "x", "y"), node("Neg", "x", "z")], {"x": ["H", "W"]}, ["y", "z"]))
    inputs = c.tensors_new()
    c.tensors_add(inputs, "x", *describe(random(5, 7)), None)
    assert shapes(c.output_shapes(engine, inputs)) == {"y": (2, -1), "z": (5, 7)}
    fails("INVALID_INPUT", "'x' has a shape but no data", c.run, engine, inputs, None)


def test_chosen_outputs_go_to_the_callers_memory():
    engine, options, x, scores = (
        load(small_net()),
        c.run_options_new(),
        random(1, 3, 9, 9),
        np.zeros((1, 8), np.float32),
    )
    c.run_options_select(options, "scores")
    c.run_options_write_to(options, out := tensors({"scores": scores}))
    c.tensors_free(out)
    outputs = c.run(engine, tensors({"input": x}), options)
    assert c.tensors_count(outputs) == 1 and c.tensors_data(outputs, 0) == scores.ctypes.data
    assert_matches(scores, OnnxRuntime(small_net()).run(x)["scores"])


def test_a_watcher_ends_a_run_and_the_engine_goes_on():
    engine, options, x = load(small_net()), c.run_options_new(), random(1, 3, 9, 9)
    c.run_options_watch(options, watcher := ProgressFunction(lambda user, done: user == 7), 7)
    fails("STOPPED", "stopped", c.run, engine, tensors({"input": x}), options)
    c.run_options_watch(options, watcher, 8)
    assert_matches(arrays(c.run(engine, tensors({"input": x}), options)), OnnxRuntime(small_net()).run(x))


def test_many_items_come_in_order_and_a_bad_one_gets_its_own_error():
    pictures = [random(1, 3, *sides) for sides in [(8, 4), (9, 8), (4, 40), (12, 12)]]
    items = iter([tensors({"input": x}) for x in pictures])
    source = ItemFunction(lambda user: next(items, None))
    results = c.run_many(engine := load(pyramid()), source, None, None)
    c.engine_free(engine)
    for x in pictures:
        if x.shape[2] == 9:
            assert fails("SIZE_RULE", "that work: 8 and 12", c.results_next, results).node == "Add 'join'"
        else:
            assert_matches(arrays(c.results_next(results)), OnnxRuntime(pyramid()).run(x))
    assert c.results_next(results) is None
    c.results_free(results)


def test_pictures_are_read_decoded_and_placed(tmp_path):
    (tmp_path / "p.png").write_bytes(file := encoded(scene(20, 40), "PNG"))
    engine = load(small_net(), "fit", "letterbox:80", "mean", "0.5,1/2,0.5")
    native = anysize.load(small_net().SerializeToString(), fit="letterbox:80", mean=0.5)
    read, decoded = c.tensors_new(), c.tensors_new()
    c.tensors_read_picture(read, "input", tmp_path / "p.png")
    c.tensors_decode_picture(decoded, "input", file, len(file))
    scale, offset = np.zeros(2), np.zeros(2)
    c.placement(engine, read, 0, scale, offset)
    assert (scale.tolist(), offset.tolist()) == ([2, 2], [0, 20])
    for inputs in (read, decoded):
        np.testing.assert_equal(arrays(c.run(engine, inputs, None)), native.run(scene(20, 40)))
    with pytest.raises(CError, match="PNG"):
        c.tensors_decode_picture(decoded, "input", file, 40)
    assert c.tensors_count(decoded) == 1


def test_a_fixed_model_is_checked_and_repaired(tmp_path):
    fixed, x = save(small_net((1, 3, 16, 16)), tmp_path / "fixed.onnx"), random(1, 3, 9, 30)
    report = c.check(fixed, ["shapes", "input=1x3x9x30"])
    found = json.loads(c.report_json(report))
    assert c.report_findings(report) == len(found["warnings"]) + len(found["errors"]) == 2
    assert c.report_text(report) == str(anysize.check(fixed, x.shape))
    c.report_free(report)

    report = c.unfreeze(fixed, tmp_path / "free.onnx", ["axes", "height", "axes", "width"])
    assert c.report_findings(report) == 0 and c.report_json(report) is None and "input" in c.report_text(report)
    engine = c.load(tmp_path / "free.onnx", None)
    assert shapes(c.engine_inputs(engine)) == {"input": (1, 3, -1, -1)}
    assert_matches(arrays(c.run(engine, tensors({"input": x}), None)), OnnxRuntime(small_net()).run(x))
    fails("OTHER", "cannot have been exported at", c.check, fixed, ["exported_at", "input=1x3x1x1"])
    fails(
        "OTHER",
        "cannot have been exported at",
        c.unfreeze,
        fixed,
        tmp_path / "free.onnx",
        ["exported_at", "input=1x3x1x1"],
    )
    fails("OTHER", "check has no option 'shape'", c.check, fixed, ["shape", "1"])
    fails("OTHER", "NODE=VALUE", c.unfreeze, fixed, tmp_path / "free.onnx", ["choose", "this"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["thread", 2], "there is no option 'thread'"),
        (["threads"], "option 'threads' has no value"),
        (["threads", "-1"], "whole number"),
        (["tiled", "yes"], "true or false"),
        (["memory_limit", "1Q"], "amount of memory"),
        (["profiles", "input=1x3"], "not a profile"),
    ],
)
def test_a_bad_option_is_named(options, cause):
    fails("OTHER", cause, load, small_net(), *options)


def test_errors_have_their_causes_and_are_safe_to_print():
    x = random(1, 3, 512, 512)
    fails("INVALID_MODEL", r"Warp\\u001b", load, make_model([node("Warp\x1b", "x", "y")], {"x": [1]}, ["y"]))
    fails("INVALID_MODEL", "absent", c.load, "absent.onnx", None)
    fails("INVALID_INPUT", "'image'", c.run, load(small_net()), tensors({"image": x}), None)
    fails("MEMORY_LIMIT", "limit", c.run, load(small_net(), "memory_limit", "1M"), tensors({"input": x}), None)
    fails("INVALID_INPUT", "no anysize_dtype", c.tensors_add, c.tensors_new(), "x", 8, 0, None, x)
    fails("INVALID_INPUT", "negative", c.tensors_add, c.tensors_new(), "x", 1, 1, np.array([-1]), x)
    fails("OVERFLOW", "64 bits", c.tensors_add, c.tensors_new(), "x", 1, 2, np.array([2**40, 2**40]), x)


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if name != "anysize_version"])
def test_every_function_survives_null_arguments(name):
    result, parameters = FUNCTIONS[name]
    function, nulls = (
        getattr(c, name.removeprefix("anysize_")),
        [0 if each.endswith(("index", "dtype")) else None for each in parameters],
    )
    if result == "anysize_error*":
        fails("OTHER", "is NULL", function, *nulls)
    else:
        assert not function(*nulls)


@pytest.fixture
def installed(tmp_path):
    """The flags that pkg-config gives for an installed tree that was then moved, and a way to run what they link."""
    run_program("cmake", "--install", BUILD, "--prefix", tmp_path / "staged")
    (description,) = (tmp_path / "staged").rename(tmp_path / "moved").rglob("anysize.pc")
    environment = os.environ | {"PKG_CONFIG_PATH": description.parent, "LD_LIBRARY_PATH": description.parents[1]}
    save(small_net(), tmp_path / "net.onnx")
    return lambda *command, **options: run_program(*command, cwd=tmp_path, env=environment, **options)


def assert_prints(text, inputs):
    wanted = [pair for x in inputs for pair in OnnxRuntime(small_net()).run(x).items()]
    for line, (name, want) in zip(text.splitlines(), wanted, strict=True):
        label, total = line.split(": ")
        assert label.split() == [name, *map(str, want.shape)]
        assert float(total) == pytest.approx(want.sum(dtype=np.float64), abs=1e-4 * float(abs(want).sum()))


def test_the_c_example_builds_as_c99_with_pkg_config(installed, tmp_path):
    flags = installed("pkg-config", "--cflags", "--libs", "anysize").stdout.split()
    installed("cc", "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", ROOT / "examples/c/pictures.c", *flags)
    pictures = {"a.png": scene(30, 41), "b.png": scene(77, 8)}
    for name, picture in pictures.items():
        (tmp_path / name).write_bytes(encoded(picture, "PNG"))
    assert_prints(installed("./a.out", "net.onnx", *pictures).stdout, map(as_input, pictures.values()))
    assert "absent.png" in installed("./a.out", "net.onnx", "absent.png", expect=1).stderr
    installed("moved/bin/anysize", "triton", "net.onnx", "-o", "models")


@pytest.mark.skipif(not shutil.which("rustc"), reason="needs rustc")
def test_a_rust_program_runs_a_model(installed):
    flags = installed("pkg-config", "--libs", "anysize").stdout.split()
    installed("rustc", "--edition", "2021", "--deny", "warnings", ROOT / "examples/rust/sizes.rs", *flags)
    inputs = [np.full(shape, 0.5, np.float32) for shape in [(1, 3, 64, 64), (1, 3, 37, 101)]]
    assert_prints(installed("./sizes", "net.onnx").stdout, inputs)


def piece_function(array, is_input, sizes):
    def call(user, start, shape, data):
        start, shape = start[: array.ndim], shape[: array.ndim]
        piece = np.ctypeslib.as_array(ctypes.cast(data, ctypes.POINTER(ctypes.c_float)), shape)
        box = array[tuple(slice(first, first + length) for first, length in zip(start, shape, strict=True))]
        np.copyto(*((piece, box) if is_input else (box, piece)))
        sizes.append(piece.size)
        return user or 0

    return PieceFunction(call)


def test_a_tiled_run_reads_and_writes_pieces():
    engine, x = load(small_net(), "tiled", "true", "memory_limit", "8M"), random(1, 3, 900, 1100)
    features, sizes, shares = np.zeros((1, 8, 450, 550), np.float32), [], []
    read, write = piece_function(x, True, sizes), piece_function(features, False, sizes)
    inputs, failing, out, options = c.tensors_new(), c.tensors_new(), c.tensors_new(), c.run_options_new()
    c.tensors_add_sliced(inputs, "input", *describe(x), read, None)
    c.tensors_add_sliced(failing, "input", *describe(x), read, 5)
    c.tensors_add_sliced(out, "features", *describe(features), write, None)
    c.run_options_write_to(options, out)
    c.run_options_watch(options, watcher := ProgressFunction(lambda user, done: shares.append(done) or 0), None)

    outputs = c.run(engine, inputs, options)
    want = OnnxRuntime(small_net()).run(x)
    assert shapes(outputs) == {name: array.shape for name, array in want.items()} and not c.tensors_data(outputs, 0)
    assert_matches(features, want["features"])
    assert max(sizes) < features.size and shares == sorted(shares) and shares[-1] == 1 and watcher
    fails("STOPPED", "the piece function of 'input' returned 5", c.run, engine, failing, options)
