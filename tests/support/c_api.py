"""The C interface through ctypes, with the signatures that its header declares.

`c.load(path, None)` calls anysize_load, returns what it made, and raises its error as a CError.
"""

import ctypes
import re

import numpy as np
import onnx

from tests.support.data import BUILD, ROOT

HEADER = re.sub(r"//.*", "", (ROOT / "include/anysize/anysize.h").read_text())
FUNCTIONS = {
    name: (result, re.split(r",\s*", parameters) if parameters != "void" else [])
    for result, name, parameters in re.findall(
        r"^(?!typedef)(\w[\w *]*) (anysize_\w+)\(([^)]*)\);", HEADER, re.MULTILINE
    )
}
CONSTANTS = {name: int(value) for name, value in re.findall(r"ANYSIZE_(\w+) = (\d+)", HEADER)}

_LENGTHS = ctypes.POINTER(ctypes.c_int64)
PieceFunction = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, _LENGTHS, _LENGTHS, ctypes.c_void_p)
ProgressFunction = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_double)
ItemFunction = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)
_RESULTS = {"const char*": ctypes.c_char_p, "const int64_t*": _LENGTHS, "size_t": ctypes.c_size_t, "void": None}
_RESULTS |= {"anysize_cause": ctypes.c_int, "anysize_dtype": ctypes.c_int}


class CError(Exception):
    def __init__(self, handle):
        super().__init__(c.error_message(handle))
        self.cause, self.node = c.error_cause(handle), c.error_node(handle)
        c.error_free(handle)


def _argument(value, parameter):
    if isinstance(value, list):
        return (ctypes.c_char_p * (len(value) + 1))(*(str(each).encode() for each in value))
    if isinstance(value, np.ndarray):
        return ctypes.c_void_p(value.ctypes.data)
    if isinstance(value, int):
        return ctypes.c_void_p(value) if "*" in parameter else ctypes.c_size_t(value)
    return str(value).encode() if parameter.startswith("const char* ") and value is not None else value


class _Library:
    def __init__(self):
        self.raw = ctypes.CDLL(BUILD / "lib/libanysize.so")

    def __getattr__(self, name):
        result, parameters = FUNCTIONS[f"anysize_{name}"]
        function = self.raw[f"anysize_{name}"]
        function.restype = _RESULTS.get(result, ctypes.c_void_p)

        def call(*values):
            made = ctypes.c_void_p(1)
            arguments = [*map(_argument, values, parameters), ctypes.byref(made)][: len(parameters)]
            returned = function(*arguments)
            if result != "anysize_error*":
                return returned.decode() if isinstance(returned, bytes) else returned
            if returned:
                assert made.value is None or len(values) == len(parameters) or "**" not in parameters[-1]
                raise CError(returned)
            return made.value

        return call


c = _Library()


def describe(array):
    """The dtype, rank and shape arguments."""
    return onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.ndim, np.array(array.shape, np.int64)


def tensors(arrays):
    """A list over the arrays' own memory, which the caller must keep."""
    handle = c.tensors_new()
    for name, array in arrays.items():
        c.tensors_add(handle, name, *describe(array), array)
    return handle


def shapes(handle):
    places = range(c.tensors_count(handle))
    return {c.tensors_name(handle, i): tuple(c.tensors_shape(handle, i)[: c.tensors_rank(handle, i)]) for i in places}


def arrays(handle):
    """Copies the list's tensors, and frees it."""
    result = {}
    for i, (name, shape) in enumerate(shapes(handle).items()):
        content = ctypes.string_at(c.tensors_data(handle, i), c.tensors_bytes(handle, i))
        result[name] = np.frombuffer(content, onnx.helper.tensor_dtype_to_np_dtype(c.tensors_dtype(handle, i)))
        result[name] = result[name].reshape(shape)
    c.tensors_free(handle)
    return result
