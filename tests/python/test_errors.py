"""What is refused is refused with its cause, and the engine goes on working."""

import pickle

import numpy as np
import pytest

import anysize
from tests.support.matching import OnnxRuntime, assert_matches
from tests.support.models import make_model, node, pyramid, random, small_net, two_inputs

SMALL_NET = small_net().SerializeToString()
X = random(1, 3, 8, 8)


def refusal(kind, action):
    with pytest.raises(kind) as caught:
        action()
    assert "internal error" not in str(caught.value)
    return str(caught.value)


def assert_mentions(message, *parts):
    assert [part for part in parts if part not in message] == [], message


@pytest.fixture(scope="module")
def engine():
    return anysize.load(SMALL_NET)


def test_a_size_that_cannot_work_names_the_input_the_node_the_rule_and_the_nearest_sizes():
    engine, shape = anysize.load(pyramid().SerializeToString()), (1, 3, 30, 16)
    message = refusal(anysize.ShapeError, lambda: engine.run(random(*shape)))
    assert_mentions(message, "input 'input' is 1x3x30x16", "Add 'join'", "ceil(H/4)", "28 and 32")
    assert refusal(anysize.ShapeError, lambda: engine.output_shapes(shape)) == message
    assert refusal(anysize.ShapeError, lambda: engine.memory_needed(shape)) == message
    for height in (28, 32):
        x = random(1, 3, height, 16)
        assert_matches(engine.run(x), OnnxRuntime(pyramid()).run(x))


def test_a_refused_size_is_refused_again_and_spoils_no_earlier_size():
    engine, x = anysize.load(pyramid().SerializeToString()), random(1, 3, 8, 8)
    want = engine.run(x)
    for _ in range(2):
        refusal(anysize.ShapeError, lambda: engine.run(random(1, 3, 9, 9)))
    np.testing.assert_equal(engine.run(x), want)


@pytest.mark.parametrize(
    ("inputs", "parts"),
    [
        ({"image": X}, ["'image'", "'input'"]),
        ({"input": X, "mask": X}, ["'mask'", "'input'"]),
        ({}, ["'input'"]),
        (X[0], ["'input'", "3x8x8", "N", "H", "W"]),
        (X.transpose(0, 2, 3, 1), ["'input'", "1x8x8x3"]),
        (X.astype(np.float64), ["'input'", "float64", "float32"]),
        (X.astype(np.uint8), ["'input'", "uint8", "float32"]),
        (X.astype(np.complex64), ["'input'", "complex64"]),
        (X.astype(object), ["'input'", "object"]),
        (X[:, :, :0], ["'input'", "1x3x0x8"]),
    ],
    ids=["name", "extra", "missing", "rank", "nhwc", "float64", "uint8", "complex", "object", "no rows"],
)
def test_a_wrong_input_says_what_was_expected(engine, inputs, parts):
    assert_mentions(refusal(anysize.ShapeError, lambda: engine.run(inputs)), *parts)


def test_a_fixed_size_model_says_what_it_takes():
    engine = anysize.load(small_net((1, 3, 16, 16)).SerializeToString())
    assert_mentions(refusal(anysize.ShapeError, lambda: engine.run(X)), "1x3x8x8", "16")


def test_one_array_for_two_inputs_names_them():
    engine = anysize.load(two_inputs().SerializeToString())
    assert_mentions(refusal(anysize.ShapeError, lambda: engine.run(X)), "'image'", "'gain'")


@pytest.mark.parametrize("shape", [(1, 3, -1, 8), (1, 3, 2**40, 2**40), (2**62, 3, 8, 8), (1, 3, 2**64, 8)])
def test_an_absurd_shape_is_refused(engine, shape):
    refusal(anysize.ShapeError, lambda: engine.memory_needed(shape))


@pytest.mark.parametrize(
    ("options", "parts"),
    [
        ({"outputs": ["mask"]}, ["'mask'", "'features'", "'scores'"]),
        ({"out": {"mask": np.empty((1, 8), np.float32)}}, ["'mask'"]),
        ({"out": {"scores": np.empty((2, 8), np.float32)}}, ["'scores'", "2x8", "1x8"]),
        ({"out": {"scores": np.empty((1, 8), np.int32)}}, ["'scores'", "int32", "float32"]),
        ({"outputs": ["features"], "out": {"scores": np.empty((1, 8), np.float32)}}, ["'scores'"]),
    ],
)
def test_a_wrong_output_says_what_was_expected(engine, options, parts):
    assert_mentions(refusal(anysize.Error, lambda: engine.run(X, **options)), *parts)


def test_all_unsupported_operators_are_listed_at_once():
    nodes = [node("Warp", "x", "a", domain="custom"), node("Relu", "a", "b"), node("Weave", "b", "y", domain="custom")]
    model = make_model(nodes, {"x": ["L"]}, ["y"]).SerializeToString()
    assert_mentions(refusal(anysize.ModelError, lambda: anysize.load(model)), "Warp", "Weave")


@pytest.mark.parametrize("content", [b"", b"hello", SMALL_NET[: len(SMALL_NET) // 2]], ids=["empty", "text", "half"])
def test_what_is_not_a_model_is_refused(content):
    refusal(anysize.ModelError, lambda: anysize.load(content))


def test_a_path_that_is_no_file_is_named(tmp_path):
    for path in (tmp_path / "absent.onnx", tmp_path):
        assert_mentions(refusal(anysize.Error, lambda path=path: anysize.load(path)), str(path))


def test_a_name_that_is_not_utf8_still_gives_its_message():
    model = pyramid().SerializeToString().replace(b"join", b"jo\xffn")
    assert_mentions(refusal(anysize.ShapeError, lambda: anysize.load(model).run(random(1, 3, 9, 9))), "Add 'jo")


@pytest.mark.parametrize(
    ("options", "parts"),
    [
        ({"device": "abacus"}, ["abacus", "cpu"]),
        ({"precision": "fp3"}, ["fp3", "fp32"]),
        ({"match": "keras"}, ["keras", "pytorch"]),
    ],
)
def test_an_unknown_option_lists_the_known_ones(options, parts):
    assert_mentions(refusal(anysize.Error, lambda: anysize.load(SMALL_NET, **options)), *parts)


@pytest.mark.parametrize(
    ("action", "kind", "part"),
    [
        (lambda _: anysize.load(None), TypeError, "path or bytes, not NoneType"),
        (lambda _: anysize.load(small_net()), TypeError, "SerializeToString"),
        (lambda _: anysize.load("a\0b"), ValueError, "null"),
        (lambda _: anysize.load(SMALL_NET, threads="2"), TypeError, "threads must be an integer"),
        (lambda _: anysize.load(SMALL_NET, threads=-1), ValueError, "threads cannot be -1"),
        (lambda _: anysize.load(SMALL_NET, device=0), TypeError, "device must be of type str"),
        (lambda _: anysize.load(SMALL_NET, winograd="no"), TypeError, "winograd must be of type bool"),
        (lambda _: anysize.load(SMALL_NET, profiles="1x3"), TypeError, "list of dicts"),
        (lambda _: anysize.load(SMALL_NET, profiles={"input": [(1, 3)]}), TypeError, "(min, opt, max)"),
        (lambda _: anysize.Engine("model.onnx"), TypeError, "anysize.load"),
        (lambda engine: engine.run(X.tolist()), TypeError, "input 'input' is of type list"),
        (lambda engine: engine.run({0: X}), TypeError, "name must be of type str"),
        (lambda engine: engine.run(X, outputs="scores"), TypeError, "list of names"),
        (lambda engine: engine.run(X, outputs=[]), ValueError, "empty"),
        (lambda engine: engine.run(X, out=X), TypeError, "out must be a dict"),
        (lambda engine: engine.output_shapes((1, 3, 8.5, 8)), TypeError, "sequence of integers"),
        (lambda engine: engine.output_shapes(X), TypeError, "sequence of integers"),
        (lambda engine: engine.save(3), TypeError, "must be a path"),
    ],
)
def test_a_wrong_python_type_is_named(engine, action, kind, part):
    assert_mentions(refusal(kind, lambda: action(engine)), part)


@pytest.mark.parametrize("kind", [anysize.Error, anysize.ModelError, anysize.ShapeError])
def test_errors_share_a_base_and_can_cross_processes(kind):
    copy = pickle.loads(pickle.dumps(kind("why")))
    assert type(copy) is kind and isinstance(copy, anysize.Error) and str(copy) == "why"
