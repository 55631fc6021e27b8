import enum
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from numpy.typing import NDArray

__version__: str

class Error(Exception): ...
class ModelError(Error): ...
class ShapeError(Error): ...

class DType(enum.Enum):
    float32 = 1
    uint8 = 2
    int8 = 3
    uint16 = 4
    int16 = 5
    int32 = 6
    int64 = 7
    bool = 9
    float16 = 10
    float64 = 11
    uint32 = 12
    uint64 = 13
    bfloat16 = 16

_Shape: TypeAlias = Sequence[int]
_NamedArray: TypeAlias = tuple[str, DType, NDArray[Any]]
_Described: TypeAlias = tuple[str, DType, list[int | str]]

def view_dlpack(array: object) -> tuple[NDArray[Any], bool]: ...

class Options:
    def __init__(
        self,
        device: str,
        precision: str,
        threads: int,
        match: str | None,
        profiles: Sequence[Mapping[str, tuple[_Shape, _Shape, _Shape]]] | None,
        winograd: bool | None,
    ) -> None: ...

class Engine:
    @staticmethod
    def load_file(path: bytes, options: Options, /) -> Engine: ...
    @staticmethod
    def load_bytes(content: bytes, options: Options, /) -> Engine: ...
    def save(self, path: bytes, /) -> None: ...
    def inputs(self) -> list[_Described]: ...
    def outputs(self) -> list[_Described]: ...
    def device(self) -> str: ...
    def threads(self) -> int: ...
    def output_shapes(self, inputs: Sequence[tuple[str, _Shape]], /) -> list[tuple[str, list[int | None]]]: ...
    def memory_needed(self, inputs: Sequence[tuple[str, _Shape]], /) -> int: ...
    def release_memory(self) -> None: ...
    def run(
        self, inputs: Sequence[_NamedArray], outputs: Sequence[str], out: Sequence[_NamedArray], /
    ) -> list[_NamedArray]: ...
