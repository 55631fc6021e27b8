"""Arrays over memory maps: which bytes of which file they are, and copying that leaves none of their pages resident."""

import contextlib
import mmap
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from anysize._arrays import Array, Box

# Touching a page also maps its neighbours, up to a huge page, so a narrow tile would make whole rows resident.
_HUGE_PAGE = 2 << 20


@dataclass(frozen=True)
class MemoryMap:
    memory: mmap.mmap
    address: int
    # The device and the inode, which know a file under any name.
    file: tuple[bytes, int]
    offset: int
    # False for copy-on-write, where the pages are the only copy of what was written to them.
    is_shared: bool

    def bytes_in_file(self, array: Array) -> range:
        span = _addresses(array)
        return range(span.start - self.address + self.offset, span.stop - self.address + self.offset)

    def bands(self, array: Array, box: Box | None = None) -> Iterator[Box]:
        """Boxes that cover an array in this map. The pages of each are dropped when the next is asked for."""
        box = box or tuple(slice(0, length) for length in array.shape)
        band = array[box] if box else array
        if len(span := _addresses(band)) <= _HUGE_PAGE:
            yield box
            self._drop(span)
            return
        axis = max(range(band.ndim), key=lambda axis: abs(band.strides[axis]) * (band.shape[axis] > 1))
        middle = box[axis].start + band.shape[axis] // 2
        for half in (slice(box[axis].start, middle), slice(middle, box[axis].stop)):
            yield from self.bands(array, (*box[:axis], half, *box[axis + 1 :]))

    def _drop(self, span: range) -> None:
        start = max(span.start - span.start % _HUGE_PAGE - self.address, 0)
        stop = span.stop + -span.stop % _HUGE_PAGE - self.address
        # Pages that the program has locked stay.
        with contextlib.suppress(OSError):
            self.memory.madvise(mmap.MADV_DONTNEED, start, stop - start)


def memory_map_of(array: Array) -> MemoryMap | None:
    owner: object = array
    while owner is not None and not isinstance(owner, mmap.mmap):
        owner = owner.obj if isinstance(owner, memoryview) else getattr(owner, "base", None)
    if owner is None or array.size == 0:
        return None
    address = np.frombuffer(owner, np.uint8).ctypes.data
    # Python's own object tells neither its file nor whether it is shared.
    with contextlib.suppress(OSError), open("/proc/self/maps", "rb") as maps:
        for line in maps:
            addresses, permissions, offset, device, inode = line.split()[:5]
            start, stop = (int(each, 16) for each in addresses.split(b"-"))
            if start <= address < stop:
                is_shared = permissions.endswith(b"s")
                return MemoryMap(owner, address, (device, int(inode)), int(offset, 16) + address - start, is_shared)
    return None


def _addresses(array: Array) -> range:
    """From the lowest byte of its elements to the highest."""
    if array.size == 0:
        return range(array.ctypes.data, array.ctypes.data)
    reaches = [(length - 1) * stride for length, stride in zip(array.shape, array.strides, strict=True)]
    lowest = array.ctypes.data + sum(reach for reach in reaches if reach < 0)
    return range(lowest, lowest + sum(map(abs, reaches)) + array.itemsize)
