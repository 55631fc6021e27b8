"""Another library's view of a GPU, through the driver alone: its own streams, and tensors that it lends by DLPack."""

import ctypes
import functools
from ctypes import POINTER, byref, c_int, c_int64, c_size_t, c_uint8, c_uint16, c_uint64, c_void_p, py_object

import numpy as np
import pytest


class DLTensor(ctypes.Structure):
    """With the two fields of its manager after it."""

    _fields_ = (
        *[("data", c_void_p), ("device_type", c_int), ("device", c_int), ("rank", c_int)],
        *[("code", c_uint8), ("bits", c_uint8), ("lanes", c_uint16)],
        *[("shape", POINTER(c_int64)), ("strides", POINTER(c_int64)), ("byte_offset", c_uint64)],
        *[("manager", c_void_p), ("deleter", c_void_p)],
    )


new_capsule = ctypes.PYFUNCTYPE(py_object, c_void_p, ctypes.c_char_p, c_void_p)(("PyCapsule_New", ctypes.pythonapi))
open_capsule = ctypes.PYFUNCTYPE(c_void_p, py_object, ctypes.c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
CAPSULE_NAME = b"dltensor"


@functools.cache
def library():
    driver, context = ctypes.CDLL("libcuda.so.1"), c_void_p()
    assert driver.cuInit(0) == driver.cuDevicePrimaryCtxRetain(byref(context), 0) == 0
    assert driver.cuCtxPushCurrent_v2(context) == 0
    return driver


def call(name, *arguments):
    assert getattr(library(), name)(*arguments) == 0, name


def has_faulted():
    try:
        call("cuCtxSynchronize")
    except AssertionError:
        return True
    return False


def is_emulated():
    return hasattr(library(), "emulator_count")


def counts(*names):
    """How often each call was made, or each kernel launched."""
    if not is_emulated():
        pytest.skip("only the emulator counts calls")
    return np.array([library().emulator_count(name.encode()) for name in names])


def used_memory():
    free, total = c_size_t(), c_size_t()
    call("cuMemGetInfo_v2", byref(free), byref(total))
    return total.value - free.value


def pinned(array):
    """A copy in page-locked memory, which the card reads only when a stream gets there."""
    block = c_void_p()
    call("cuMemHostAlloc", byref(block), c_size_t(array.nbytes), 0)
    copy = np.frombuffer((c_uint8 * array.nbytes).from_address(block.value), array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def new_stream():
    stream = c_void_p()
    call("cuStreamCreate", byref(stream), 1)
    return stream.value


class Lent:
    """A float32 or uint8 array on the first GPU, `offset` bytes into its block, uploaded on its reader's stream."""

    def __init__(self, array, offset=0, strides=None):
        self.array, self.is_uploaded, block = np.ascontiguousarray(array), False, c_void_p()
        call("cuMemAlloc_v2", byref(block), c_size_t(array.nbytes + offset))
        lengths = c_int64 * array.ndim
        code = 1 if array.dtype == np.uint8 else 2
        self.tensor = DLTensor(
            block.value + offset, 2, 0, array.ndim, code, 8 * array.itemsize, 1, lengths(*array.shape)
        )
        if strides:
            self.tensor.strides = lengths(*strides)

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream=None):
        if not self.is_uploaded:
            data, size = c_void_p(self.tensor.data), c_size_t(self.array.nbytes)
            call("cuMemcpyHtoDAsync_v2", data, c_void_p(self.array.ctypes.data), size, c_void_p(stream))
        self.is_uploaded = True
        return new_capsule(ctypes.addressof(self.tensor), CAPSULE_NAME, None)


def download(value, stream=1):
    """The elements of a float32 tensor on a GPU, read as a consumer on `stream` would."""
    capsule = value.__dlpack__(stream=stream)
    tensor = DLTensor.from_address(open_capsule(capsule, CAPSULE_NAME))
    assert (tensor.device_type, tensor.code, tensor.bits) == (2, 2, 32)
    array = np.empty(tensor.shape[: tensor.rank], np.float32)
    data = c_void_p(tensor.data + tensor.byte_offset)
    call("cuMemcpyDtoHAsync_v2", c_void_p(array.ctypes.data), data, c_size_t(array.nbytes), c_void_p(stream))
    call("cuStreamSynchronize", c_void_p(stream))
    return array
