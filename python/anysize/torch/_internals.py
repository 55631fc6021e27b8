"""Every use of what PyTorch and CPython do not promise to keep: private names, stack frames and code objects.

`self_test` tries them before the first trace. A release that has changed one then fails with a message that says so,
where it might otherwise write a file that is wrong at other sizes.
"""

import builtins
import copy
import dis
import inspect
import itertools
import re
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from types import CodeType, FrameType, FunctionType
from typing import Any

import sympy
import torch
from sympy.printing.str import StrPrinter
from torch import Tensor
from torch.fx import Node

from ._errors import ExportError, is_users

OLDEST_RELEASE, NEWEST_RELEASE = "2.10", "2.16"


def _unsupported(fault: object) -> str:
    return (
        f"anysize.torch does not work with PyTorch {torch.__version__} on Python {sys.version.split()[0]}: {fault}\n"
        f"  Install a release that it is tested on: pip install 'torch>={OLDEST_RELEASE},<={NEWEST_RELEASE}'"
    )


try:
    from torch._dynamo import config as _dynamo_config
    from torch._dynamo import output_graph as _dynamo_graphs
    from torch._dynamo.convert_frame import compile_lock as compile_lock
    from torch._dynamo.exc import unimplemented as _break_graph
    from torch._dynamo.source import EphemeralSource
    from torch._dynamo.symbolic_convert import InstructionTranslator
    from torch._export import utils as _export_utils
    from torch._export.utils import _materialize_cpp_cia_ops
    from torch._subclasses.fake_impls import op_implementations_dict as _fake_rules
    from torch._subclasses.fake_tensor import FakeTensor
    from torch.fx.experimental import _config as _shape_config
    from torch.fx.experimental.symbolic_shapes import DimDynamic, GuardOnDataDependentSymNode, ShapeEnv
    from torch.fx.experimental.symbolic_shapes import statically_known_true as statically_known_true
    from torch.onnx._internal.exporter._registration import ONNXRegistry
    from torch.utils._python_dispatch import _disable_current_modes
    from torch.utils._pytree import tree_leaves as tree_leaves
    from torch.utils._pytree import tree_map_only as tree_map_only
    from torch.utils._sympy.functions import FloatTrueDiv, IntTrueDiv
    from torch.utils._sympy.functions import FloorDiv as FloorDiv
    from torch.utils._sympy.functions import Max as Max
    from torch.utils._sympy.functions import Where as Where
    from torch.utils._sympy.numbers import int_oo
    from torch.utils._sympy.printers import PythonPrinter
    from torch.utils._sympy.value_ranges import ValueRanges, bound_sympy
except ImportError as error:
    raise ImportError(_unsupported(error)) from error

# Tensors and operators

_VIEWS = (torch.ops.aten.view.default, torch.ops.aten._unsafe_view.default)
native_pad = torch._C._nn.pad  # what torch.compile makes of F.pad


def is_fake(value: object) -> bool:
    return isinstance(value, FakeTensor)


@contextmanager
def untraced() -> Iterator[None]:
    """A block within a trace in which real tensors are computed for real."""
    with _disable_current_modes(), torch._C.DisableTorchFunction():
        yield


@contextmanager
def viewing_by(rule: Callable[[Tensor, Any], Any]) -> Iterator[None]:
    """In this thread, `rule(tensor, shape)` makes the views of fake tensors, unless it returns NotImplemented."""
    thread, original = threading.get_ident(), _fake_rules[_VIEWS[0]]

    def view(mode: Any, function: Any, tensor: Tensor, shape: Any, *args: Any, **kwargs: Any) -> Any:
        result = rule(tensor, shape) if threading.get_ident() == thread else NotImplemented
        return original(mode, function, tensor, shape, *args, **kwargs) if result is NotImplemented else result

    _fake_rules.update(dict.fromkeys(_VIEWS, view))
    try:
        yield
    finally:
        _fake_rules.update(dict.fromkeys(_VIEWS, original))


def write_count(tensor: Tensor) -> int:
    """Grows with each write to the tensor or to a view of it, unless it was made in inference mode."""
    with torch._C.DisableTorchFunction():
        return 0 if tensor.is_inference() else tensor._version


def seal(tensor: Tensor) -> bool:
    """Marks a tensor's memory as copy-on-write, which lasts until anything asks for an address to write to.

    The copy is dropped at once, so a write copies nothing and the memory stays where it is. False for memory that can
    be written without asking: that of NumPy, a file or another process, or any that NumPy has been lent.
    """
    if tensor.untyped_storage().resizable() and not (tensor.is_cpu and tensor.is_shared()):
        with suppress(RuntimeError):  # not the allocator's own
            torch._lazy_clone(tensor.detach())
    return is_sealed(tensor)


def is_sealed(tensor: Tensor) -> bool:
    return bool(torch._C._is_cow_tensor(tensor))  # type: ignore[attr-defined]


def operator_name(function: object) -> tuple[str, str]:
    """`("quantized", "add")` for `torch.ops.quantized.add`, and empty strings for what is not of `torch.ops`."""
    packet = getattr(function, "overloadpacket", function)
    namespace, _, name = getattr(packet, "_qualified_op_name", "").partition("::")
    return namespace, name


def parameter_names(packet: Any) -> list[str]:
    return [argument.name for argument in next(iter(packet._schemas.values())).arguments]


def behind_compile(module: torch.nn.Module) -> torch.nn.Module:
    return getattr(module, "_orig_mod", module)


WEIGHT_TABLES = ("_parameters", "_buffers")  # the attributes of a module in which a trace puts fake tensors

# Symbolic sizes


def formula_of(size: Any) -> sympy.Basic:
    return size.node.expr if hasattr(size, "node") else sympy.sympify(size)


def example_of(size: Any) -> Any:
    """The value that a size has in the example, without a guard. None if the data decides it."""
    return size.node.hint if hasattr(size, "node") else size


def depends_on_data(error: BaseException) -> bool:
    return isinstance(error, GuardOnDataDependentSymNode)


def always_holds(condition: sympy.Basic) -> bool:
    """PyTorch's own test takes every length to be 2 or more."""
    ranges = {symbol: ValueRanges(1 if symbol.is_positive else -int_oo, int_oo) for symbol in condition.free_symbols}
    try:
        return bool(condition == sympy.true or bound_sympy(condition, ranges).lower == sympy.true)
    except (AssertionError, AttributeError, KeyError, NotImplementedError, TypeError, ValueError):
        return False  # an operation that it has no bounds for


class _CodePrinter(PythonPrinter):
    def _print_Where(self, expression: sympy.Basic) -> str:
        condition, chosen, otherwise = map(self._print, expression.args)
        return f"({chosen} if {condition} else {otherwise})"

    def _print_Not(self, expression: sympy.Basic) -> str:
        return f"(not ({self._print(expression.args[0])}))"


class _PlainPrinter(_CodePrinter):
    """Prints `height - 1` for `(-1) + height`."""

    _print_Add: Any = StrPrinter._print_Add
    _print_Mul: Any = StrPrinter._print_Mul


def as_code(formula: sympy.Basic) -> str:
    """Python that needs the modules `math` and `torch`."""
    return str(_CodePrinter().doprint(formula))


def as_prose(formula: sympy.Basic) -> str:
    return str(_PlainPrinter().doprint(formula)).replace("math.", "").replace("torch._sym_", "")


class Symbols:
    """The `ShapeEnv` of a trace, which keeps its symbols and answers questions about them."""

    def __init__(self, shape_env: Any) -> None:
        self._shape_env = shape_env

    @staticmethod
    def of(size: Any) -> "Symbols":
        return Symbols(size.node.shape_env)

    def new(self, example: int, is_positive: bool = True) -> sympy.Symbol:
        source = EphemeralSource(f"length {next(_serial_numbers)}")
        return self._shape_env.create_symbol(
            example, source, DimDynamic.DYNAMIC, positive=is_positive or None, do_not_specialize_zero_one=True
        )

    def size(self, symbol: sympy.Symbol, example: int) -> Any:
        return self._shape_env.create_symintnode(symbol, hint=example)

    def intercept(self, hear: Callable[[sympy.Basic, Any, FrameType], bool]) -> None:
        """Tells `hear` of each question and the example's answer. If it returns True, nobody else learns of it."""
        evaluate = self._shape_env.evaluate_sym_node

        def decide(node: Any, *args: Any, **kwargs: Any) -> Any:
            if node.hint is not None and hear(node.expr, node.pytype(node.hint), sys._getframe(1)):
                return node.hint
            return evaluate(node, *args, **kwargs)

        self._shape_env.evaluate_sym_node = decide

    def assumptions(self) -> list[sympy.Basic]:
        return [guard.expr for guard in self._shape_env.guards]


def without_runtime_assertions() -> AbstractContextManager[Any]:
    """To add assertions, PyTorch would recompute sizes from its simplified formulas, which round differently."""
    return _dynamo_config.patch(do_not_emit_runtime_asserts=True)  # type: ignore[no-any-return]


def stop_guessing_sizes() -> None:
    """The ONNX exporter has just switched this on, and will restore it."""
    _shape_config.backed_size_oblivious = False


_read_translations = cache(ONNXRegistry.from_torchlib)


def _own_translations(*args: Any, **kwargs: Any) -> Any:
    registry = copy.copy(_read_translations(*args, **kwargs))
    registry.functions = {target: list(functions) for target, functions in registry.functions.items()}
    return registry


# At each export, PyTorch would read the signatures of all its translations again, and look up all its operators several
# times. That is most of a small export's time. Each entry has an owner, a name and a replacement that remembers.
REMEMBERED: list[tuple[object, str, Callable[..., Any]]] = [
    (ONNXRegistry, "from_torchlib", _own_translations),
    (_export_utils, "_materialize_cpp_cia_ops", cache(_materialize_cpp_cia_ops)),
]


# Who asks about a size

# The modules that only carry a question to the ShapeEnv.
_PLUMBING = re.compile(r"(torch|sym_node|symbolic_shapes|recording)$")
# Frames that call into C++, with the variable that holds the operator.
_CALLERS = {"__torch_function__": "func", "__torch_dispatch__": "func", "__call__": "self", "decompose": "self"}
# What a decision is about, told from the functions that ask for it, innermost first.
SLICING = re.compile(r"^\w*slice")
_STRIDES = r"contig|stride|memory_?format|channels_last|dense|overlap|physical_perm|cache_entry|tensor_metadata"
IMMATERIAL = re.compile(
    _STRIDES
    + r"|reshape|view|flatten|split_dim|\bconv\b|convolution|should_fold|^fast_binary_impl|^div_rtn|^meta_copy_"
)
# Those that change no shape even by PyTorch's own rules. A pool asks whether each length is even, to round as `//` does
# anyway, and a convolution asks which kernel PyTorch would pick.
_IDLE = re.compile(_STRIDES + r"|^div_rtn|^conv\b")


def _is_dynamos_check(frame: FrameType) -> bool:
    """`torch.cond` compiles its branches, and then runs generated code that tests what it assumed."""
    return frame.f_back is not None and frame.f_back.f_globals.get("__name__") == "torch._dynamo.guards"


def askers_of(frame: FrameType | None) -> tuple[list[str], bool]:
    """PyTorch's functions that want a decision, if any, and whether they would raise an error on a no."""
    names: list[str] = []
    is_requirement = False
    while frame is not None and (not is_users(frame.f_code.co_filename) or _is_dynamos_check(frame)):
        module, function = frame.f_globals.get("__name__", ""), frame.f_code.co_name
        if module.startswith((f"{__package__}._tracing.", __name__)) and function not in (*_CALLERS, "view"):
            break
        if _PLUMBING.search(module):
            is_requirement |= not names and function in ("expect_true", "_check_with", "_assert")
        else:
            callee = frame.f_locals.get(_CALLERS[function]) if function in _CALLERS else None
            names.append(getattr(callee, "__name__", function))
        if function.startswith("__torch_"):
            break
        frame = frame.f_back
    return names, is_requirement


# The graphs of torch.compile


def traced_value(node: Node) -> Any:
    """The fake tensor or symbolic number that stood for a node's result."""
    return node.meta.get("example_value")


def is_bookkeeping(node: Node) -> bool:
    """Whether it enters or leaves a mode, such as `torch.no_grad`, or is a step of `tensor.data = other`."""
    name = getattr(node.target, "__name__", "")
    prefixes = "_set_", "_enter_", "_exit_", "set_", "shallow_copy_data_", "_lower_version_"
    return node.op == "call_function" and name.startswith(prefixes)


def make_traceable(node: Node) -> None:
    """`tensor.data` has become a function that no tracer sees."""
    if getattr(node.target, "__name__", "") == "_get_data_attr":
        node.target = _data_of


def _data_of(tensor: Tensor) -> Tensor:
    return tensor.data


def is_weight(placeholder: Node) -> bool:
    """Whether an input of the graph is a parameter or a buffer."""
    is_static = placeholder.meta.get("tensor_dict", {}).get("_dynamo_static_input_type")
    return isinstance(traced_value(placeholder), torch.nn.Parameter) or bool(is_static)


def is_wrapped_float(placeholder: Node) -> bool:
    """With `dynamic=True`, a Python float such as a norm's epsilon comes as a tensor, and is at once taken out."""
    is_scalar = isinstance(value := traced_value(placeholder), Tensor) and value.ndim == 0
    is_double = is_scalar and value.dtype == torch.float64 and not is_weight(placeholder)
    return is_double and all(user.target == "item" for user in placeholder.users)


def _is_idle(question: sympy.Basic, answer: Any, frame: FrameType) -> bool:
    askers = askers_of(frame)[0]
    is_asked_by_model = "method_is_contiguous" in askers
    return isinstance(answer, bool) and not is_asked_by_model and bool(_IDLE.search(" ".join(askers)))


def _can_start_afresh() -> bool:
    """Whether a graph break here would only give a submodule a graph of its own, and leave nothing to PyTorch."""
    root = InstructionTranslator.current_tx()
    calls: list[CodeType] = []
    call: Any = root.output.current_tx
    while call is not root:
        calls.append(call.f_code)
        call = call.parent
    is_in_submodule = any(code.co_name == "forward" for code in calls) and is_users(calls[-1].co_filename)
    return is_in_submodule and root.should_compile_partial_graph() and not root.maybe_has_backedge()


def _hear_for_compile(question: sympy.Basic, answer: Any, frame: FrameType) -> bool:
    """After a resize by `800 / min(h, w)`, SymPy takes minutes over each layer. A new graph has plain symbols."""
    if _is_idle(question, answer, frame):
        return True
    if any(ratio.args[1].free_symbols for ratio in question.atoms(FloatTrueDiv, IntTrueDiv)) and _can_start_afresh():
        reason = "anysize gives a module a graph of its own after a resize by a computed scale"
        _break_graph(gb_type="Computed scale", context="", explanation=reason, hints=[])
    return False


def trace_leniently_for(backend: object) -> None:
    """Makes the traces for one back end serve more sizes. Those for any other get just what they got before.

    Lengths that are equal, as a square picture's sides are, get symbols of their own. Idle questions leave no guard,
    and are not put to SymPy. A back end is called only after the trace, so this has to stand by from the start.
    """
    graphs: Any = _dynamo_graphs
    original = graphs.ShapeEnv

    def shape_env(**settings: Any) -> Any:
        compiler = calling_frame().f_locals.get("compiler_fn")
        compiler = getattr(compiler, "_torchdynamo_orig_backend", compiler)
        if getattr(compiler, "compiler_fn", compiler) is not backend:
            return original(**settings)
        lenient = original(**settings | {"duck_shape": False})
        Symbols(lenient).intercept(_hear_for_compile)
        return lenient

    graphs.ShapeEnv = shape_env


# Code objects

_serial_numbers = itertools.count()


def redirected(code: CodeType, stand_in: Callable[[str, bool], Any], helpers: Mapping[str, Any]) -> CodeType:
    """A copy of `code` that loads `stand_in(name, is_call)`, where that is not None, in place of a global name.

    It finds these, and the `helpers` that it names, among the builtins, under names that no program can have.
    """
    instructions, names = bytearray(code.co_code), list(code.co_names)
    aliases: dict[str, str] = {}

    def alias_of(name: str, value: object) -> str:
        if name not in aliases:
            aliases[name] = f"<anysize {name} {next(_serial_numbers)}>"
            setattr(builtins, aliases[name], value)
        return aliases[name]

    names = [alias_of(name, helpers[name]) if name in helpers else name for name in names]
    for instruction in dis.get_instructions(code):
        if instruction.opname != "LOAD_GLOBAL" or instruction.arg is None:
            continue
        is_call = instruction.arg & 1  # the rest of the argument numbers the name
        value = stand_in(instruction.argval, bool(is_call))
        if value is None:
            continue
        if (alias := alias_of(instruction.argval, value)) not in names:
            names.append(alias)
        argument = names.index(alias) << 1 | is_call
        if argument < 256:  # a longer one does not fit in place; that call then freezes its size, under a guard
            instructions[instruction.offset + 1] = argument
    constants = [redirected(c, stand_in, helpers) if isinstance(c, CodeType) else c for c in code.co_consts]
    result = code.replace(co_code=bytes(instructions), co_names=tuple(names), co_consts=tuple(constants))
    for alias in aliases.values():  # not before the copy goes: another thread may still be running it
        weakref.finalize(result, delattr, builtins, alias)
    return result


@contextmanager
def running_code(function: Any, code: CodeType) -> Iterator[None]:
    """Makes a function run other code, by whatever name it was imported."""
    original, function.__code__ = function.__code__, code
    try:
        yield
    finally:
        function.__code__ = original


def forwarding(function: Any, to: Callable[..., Any]) -> AbstractContextManager[None]:
    """Makes a function call `to(original, *args, **kwargs)`, where `original` is what the function was."""
    original = FunctionType(function.__code__, function.__globals__, None, function.__defaults__)
    original.__kwdefaults__ = function.__kwdefaults__
    scope: dict[str, Any] = {}
    exec(compile("def call(*args, **kwargs): return _to(_original, *args, **kwargs)", __file__, "exec"), scope)
    helpers = {"_to": to, "_original": original}
    return running_code(function, redirected(scope["call"].__code__, lambda name, is_call: None, helpers))


def calling_frame() -> FrameType:
    """The frame that called the function which asks."""
    return sys._getframe(2)


def is_cached_function(value: object) -> bool:
    return inspect.isroutine(getattr(value, "__wrapped__", None)) and type(value) is type(self_test)


# The self-test


def _hears_decisions() -> bool:
    symbols, heard = Symbols(ShapeEnv()), []

    def hear(formula: sympy.Basic, answer: Any, frame: FrameType) -> bool:
        heard.append((answer, askers_of(frame)))
        return True

    size = symbols.size(symbols.new(12), 12)
    symbols.intercept(hear)
    bool(size > 20), range(size), torch._check(size % 4 == 0)
    return heard == [(False, ([], False)), (12, ([], False)), (True, ([], True))] and not symbols.assumptions()


def _bounds_formulas() -> bool:
    length = sympy.Symbol("length", integer=True, positive=True)
    return always_holds(FloorDiv(length + 1, 2) >= 1) and not always_holds(length >= 2)


def _counts_writes() -> bool:
    with torch.inference_mode(False):
        tensor = torch.zeros(2)
        tensor[:1].add_(1)
    was_sealed = seal(tensor)
    tensor.data[1] = 1
    return write_count(tensor) == 1 and was_sealed and not is_sealed(tensor)


def _redirects_calls() -> bool:
    def sample() -> Any:
        return int("7"), int

    with running_code(sample, redirected(sample.__code__, lambda name, is_call: float if is_call else None, {})):
        number, kind = sample()
    return isinstance(number, float) and kind is int


def _has_settings() -> bool:
    wanted: list[tuple[object, Iterable[str]]] = [
        (_dynamo_config, ["do_not_emit_runtime_asserts"]),
        (_dynamo_graphs, ["ShapeEnv"]),
        (InstructionTranslator, ["current_tx", "maybe_has_backedge", "should_compile_partial_graph"]),
        (_shape_config, ["backed_size_oblivious"]),
        (torch.nn.Identity(), WEIGHT_TABLES),
    ]
    has_names = all(hasattr(owner, name) for owner, names in wanted for name in names)
    return (
        has_names
        and _fake_rules[_VIEWS[0]] is _fake_rules[_VIEWS[1]]
        and operator_name(torch.ops.aten.add.Tensor) == ("aten", "add")
    )


_CHECKS = {
    "decisions on sizes cannot be intercepted": _hears_decisions,
    "formulas of sizes cannot be bounded": _bounds_formulas,
    "writes to tensors cannot be seen": _counts_writes,
    "calls cannot be redirected": _redirects_calls,
    "a private setting is missing": _has_settings,
}


@cache
def self_test() -> None:
    for fault, check in _CHECKS.items():
        try:
            works = check()
        except Exception as error:
            raise ExportError(_unsupported(f"{fault} ({type(error).__name__}: {error})")) from error
        if not works:
            raise ExportError(_unsupported(fault))
