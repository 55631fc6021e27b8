"""Every kind of array that users hold goes in, and comes out with its values."""

import ml_dtypes
import numpy as np
import pytest

import anysize
from tests.support.command import run_python
from tests.support.models import identity, make_model, node, random, save

DTYPES = [
    *(np.float16, np.float32, np.float64, ml_dtypes.bfloat16, np.bool_),
    *(np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64),
]


class Foreign:
    """An array of some other library, known only by the DLPack protocol."""

    def __init__(self, array, device=(1, 0)):
        self.array, self.device = array, device

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.device


def read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


def unaligned(x):
    return np.frombuffer(bytearray(b"\0" + x.tobytes()), x.dtype, offset=1).reshape(x.shape)


LAYOUTS = {
    "transposed": lambda x: x.transpose(0, 3, 1, 2),
    "strided": lambda x: x[:, :, ::2, 1::3],
    "reversed": lambda x: x[:, ::-1],
    "broadcast": lambda x: np.broadcast_to(x[:, :1], x.shape),
    "read-only": read_only,
    "unaligned": unaligned,
    "big-endian": lambda x: x.astype(">f4"),
    "empty": lambda x: x[:0],
}


@pytest.fixture(scope="module")
def negate():
    return anysize.load(make_model([node("Neg", "x", "y")], {"x": list("NCHW")}, ["y"]).SerializeToString())


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_in_memory_is_taken(negate, layout):
    x = LAYOUTS[layout](random(2, 3, 6, 7))
    np.testing.assert_array_equal(negate.run(x)["y"], -x)


@pytest.mark.parametrize("layout", ["transposed", "strided", "reversed", "read-only", "empty"])
def test_dlpack_tensors_are_taken(negate, layout):
    x = LAYOUTS[layout](random(2, 3, 6, 7))
    np.testing.assert_array_equal(negate.run(Foreign(x))["y"], -x)


def test_a_dlpack_tensor_receives_an_output(negate):
    x, buffer = random(1, 2, 3, 4), np.zeros((1, 2, 3, 4), np.float32)
    result = negate.run(x, out={"y": Foreign(buffer)})["y"]
    np.testing.assert_array_equal(buffer, -x)
    assert np.shares_memory(result, buffer)


def test_a_tensor_on_another_device_is_refused(negate):
    with pytest.raises(TypeError, match="input 'x' is a Foreign on another device"):
        negate.run(Foreign(random(1, 1, 1, 1), device=(2, 0)))


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_data_type_comes_back(dtype):
    engine = anysize.load(identity(dtype, rank=2).SerializeToString())
    x = np.arange(12).reshape(3, 4).astype(dtype).T
    assert engine.inputs[0].dtype == engine.outputs[0].dtype == dtype
    np.testing.assert_array_equal(engine.run(x)["y"], x, strict=True)
    np.testing.assert_array_equal(engine.run(x, out={"y": np.empty((4, 3), dtype)})["y"], x, strict=True)


@pytest.mark.parametrize("x", [np.float32(2.5), np.array(2.5, np.float32)])
def test_a_scalar_stays_a_scalar(x):
    y = anysize.load(identity(rank=0).SerializeToString()).run(x)["y"]
    assert (y.shape, y) == ((), 2.5)


def test_bfloat16_without_ml_dtypes_says_what_to_install(tmp_path):
    program = "import sys, anysize; sys.modules['ml_dtypes'] = None; anysize.load(sys.argv[1])"
    done = run_python("-c", program, save(identity(ml_dtypes.bfloat16), tmp_path / "model.onnx"), expect=1)
    assert "pip install ml_dtypes" in done.stderr


@pytest.mark.parametrize(
    ("layout", "message"),
    [("read-only", "read-only"), ("reversed", "C-contiguous"), ("unaligned", "aligned"), ("big-endian", "byte order")],
)
def test_out_that_cannot_be_written_in_place_is_refused(negate, layout, message):
    x = random(2, 3, 6, 7)
    with pytest.raises(ValueError, match=rf"out\['y'\].*{message}"):
        negate.run(x, out={"y": LAYOUTS[layout](x.copy())})


def test_two_outputs_cannot_share_memory():
    model = make_model([node("Neg", "x", "a"), node("Abs", "x", "b")], {"x": ["L"]}, ["a", "b"])
    memory = np.zeros(5, np.float32)
    with pytest.raises(anysize.Error, match="overlap"):
        anysize.load(model.SerializeToString()).run(random(3), out={"a": memory[:3], "b": memory[2:]})
