"""Compiles a function again from its source, with a call before each branch that may turn out to be on sizes.

    if test: ...                         if <assigned> := <branch>(0): x, y = those that <assigned> has
                                         elif (<branch>(1) or [test])[0]: ...
    a if test else b                     (<branch>(2) or [a if (<branch>(3) or [test])[0] else b])[0]
    return value                         return <join>(value)      where the function may return early

`<branch>` is given the number of a `Site`. It returns its answer in a list, or None to let the original code run.
"""

import ast
import copy
import enum
import linecache
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from types import CodeType
from typing import Any

BRANCH, JOIN, _ASSIGNED = "<branch>", "<join>", "<assigned>"
Position = tuple[int, int]  # line and column
_FOREVER = (sys.maxsize, 0)
_FUNCTIONS = (ast.FunctionDef, ast.Lambda)


class Kind(enum.Enum):
    TEST = enum.auto()  # the node is an expression, of which only the truth is wanted
    CHOICE = enum.auto()  # a conditional expression
    ASSIGNMENTS = enum.auto()  # a statement that only assigns to names
    EARLY_RETURN = enum.auto()  # `if test: return value`


@dataclass(frozen=True, eq=False)
class Site:
    kind: Kind
    node: Any
    last_reads: Mapping[str, Position]  # of the names that the function reads
    local_names: frozenset[str]


SITES: list[Site] = []


def _names(node: ast.AST, context: type) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name) and isinstance(part.ctx, context)}


def end_of(node: ast.stmt | ast.expr) -> Position:
    return node.end_lineno or node.lineno, node.end_col_offset or 0


def _reads(node: ast.AST, until: Position = (0, 0)) -> Iterator[tuple[Position, str]]:
    """The names that are read inside a node, each with the position up to which that may happen."""
    for child in ast.iter_child_nodes(node):
        match child:
            case ast.Name(name, ast.Load()) | ast.AugAssign(ast.Name(name)):
                yield max(until, end_of(child)), name
            case ast.Global(names) | ast.Nonlocal(names):
                yield from ((_FOREVER, name) for name in names)
        # A loop comes round again, and a closure may run at any time.
        is_later = isinstance(child, (ast.For, ast.While, ast.GeneratorExp, ast.ClassDef, *_FUNCTIONS))
        yield from _reads(child, _FOREVER if is_later else until)


def _may_be_on_sizes(test: ast.expr) -> bool:
    match test:
        case ast.BoolOp(_, operands):
            return any(map(_may_be_on_sizes, operands))
        case ast.UnaryOp(_, operand):
            return _may_be_on_sizes(operand)
        case ast.Compare(_, [ast.Is() | ast.IsNot() | ast.In() | ast.NotIn()]) | ast.Compare(
            _, _, [ast.Constant(str())]
        ):
            return False
    return isinstance(test, (ast.Compare, ast.BinOp, ast.Name))


def _only_assigns(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.If):
        return all(map(_only_assigns, statement.body + statement.orelse))
    return isinstance(statement, (ast.Assign, ast.AugAssign, ast.Pass))


def _assigned_names(statement: ast.stmt) -> set[str]:
    """Without the variables of comprehensions, which are not the function's."""
    if isinstance(statement, ast.If):
        return {name for inner in statement.body + statement.orelse for name in _assigned_names(inner)}
    targets = [statement.target] if isinstance(statement, ast.AugAssign) else getattr(statement, "targets", [])
    return {name for target in targets for name in _names(target, ast.Store)}


def _is_new_list(node: ast.expr) -> bool:
    return isinstance(node, ast.List) or (isinstance(node, ast.Call) and ast.unparse(node.func) == "list")


def _leaves_no_trace(function: ast.AST, line: int) -> bool:
    """Whether, from this line on, the function does nothing that shows but compute its result."""
    later = [node for node in ast.walk(function) if getattr(node, "lineno", 0) >= line]
    assignments = [node for node in later if isinstance(node, ast.Assign) and _is_new_list(node.value)]
    fresh = {target.id for node in assignments for target in node.targets if isinstance(target, ast.Name)}
    for node in later:
        match node:
            case ast.Subscript(ast.Name(name), _, ast.Store()) if name in fresh:
                pass
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name)))) if name in fresh or name == "warnings":
                pass
            case ast.Expr() | ast.Delete() | ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
                return False
    return not any(
        isinstance(node, (ast.Global, ast.Nonlocal, ast.Yield, ast.YieldFrom)) for node in ast.walk(function)
    )


def _unnested(statements: list[ast.stmt]) -> Iterator[ast.stmt]:
    """The statements that are in no loop, `try` or `with`."""
    for statement in statements:
        yield statement
        if isinstance(statement, ast.If):
            yield from _unnested(statement.body + statement.orelse)


def _is_early_return(statement: ast.stmt, function: ast.AST) -> bool:
    match statement:
        case ast.If(test, [ast.Return(value)]) if value is not None:
            return _may_be_on_sizes(test) and _leaves_no_trace(function, statement.lineno)
    return False


def _name(name: str, context: type = ast.Load) -> ast.Name:
    return ast.Name(name, context())


def _first(items: ast.expr) -> ast.expr:
    return ast.Subscript(items, ast.Constant(0), ast.Load())


class _Rewriter(ast.NodeTransformer):
    """Rewrites one function, and those inside it."""

    def __init__(self, function: ast.FunctionDef | ast.Lambda) -> None:
        parts = list(ast.walk(function))
        shared = {name for part in parts if isinstance(part, (ast.Global, ast.Nonlocal)) for name in part.names}
        self._function = function
        self._last_reads = {name: position for position, name in sorted(_reads(function))}
        self._local_names = frozenset(_names(function, ast.Store) - shared)
        statements = _unnested(function.body) if isinstance(function.body, list) else ()
        self._early_returns = [statement for statement in statements if _is_early_return(statement, function)]

    def rewrite(self) -> None:
        if self._last_reads.keys() & {"locals", "vars", "eval", "exec"}:
            return
        function = self._function
        if isinstance(function, ast.Lambda):
            function.body = self.visit(function.body)
        else:
            function.body = [self.visit(statement) for statement in function.body]

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.Lambda) -> ast.AST:
        _Rewriter(node).rewrite()
        return node

    visit_Lambda = visit_FunctionDef

    def visit_ClassDef(self, node: ast.AST) -> ast.AST:
        return node

    visit_AsyncFunctionDef = visit_ClassDef

    def visit_Return(self, node: ast.Return) -> ast.AST:
        self.generic_visit(node)
        if self._early_returns and node.value:
            node.value = ast.copy_location(ast.Call(_name(JOIN), [node.value], []), node)
        return node

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        if not _may_be_on_sizes(node.test):
            return self.generic_visit(node)
        choice, test = self._call(Kind.CHOICE, node), self._call(Kind.TEST, node.test)
        self.generic_visit(node)
        node.test = self._answer(test, node.test)
        return self._answer(choice, node)

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        is_unused = not any(_names(target, ast.expr_context) & self._last_reads.keys() for target in node.targets)
        is_flag = isinstance(node.value, (ast.BoolOp, ast.Compare)) and _may_be_on_sizes(node.value)
        if is_flag or (is_unused and isinstance(node.value, (ast.IfExp, ast.Call))):
            return self._assignments(node, self._call(Kind.ASSIGNMENTS, node))
        return self.generic_visit(node)

    def visit_If(self, node: ast.If) -> ast.AST:
        if not _may_be_on_sizes(node.test):
            return self.generic_visit(node)
        is_early = node in self._early_returns
        test = self._call(Kind.EARLY_RETURN, node) if is_early else self._call(Kind.TEST, node.test)
        merge = self._call(Kind.ASSIGNMENTS, node) if _only_assigns(node) else None
        self.generic_visit(node)
        node.test = self._answer(test, node.test)
        return self._assignments(node, merge) if merge else node

    def _call(self, kind: Kind, node: ast.expr | ast.stmt) -> ast.expr:
        SITES.append(Site(kind, copy.deepcopy(node), self._last_reads, self._local_names))
        call = ast.Call(_name(BRANCH), [ast.Constant(len(SITES) - 1)], [])
        return ast.copy_location(call, getattr(node, "test", node))

    @staticmethod
    def _answer(call: ast.expr, original: ast.expr) -> ast.expr:
        return ast.copy_location(_first(ast.BoolOp(ast.Or(), [call, ast.List([original], ast.Load())])), original)

    @staticmethod
    def _assignments(node: ast.stmt, call: ast.expr) -> ast.stmt:
        copies: list[ast.stmt] = [ast.Pass()]
        for name in sorted(_assigned_names(node)):
            key, assigned = ast.Constant(name), _first(_name(_ASSIGNED))
            assignment = ast.Assign([_name(name, ast.Store)], ast.Subscript(assigned, key, ast.Load()))
            copies.append(ast.If(ast.Compare(key, [ast.In()], [assigned]), [assignment], []))
        return ast.copy_location(ast.If(ast.NamedExpr(_name(_ASSIGNED, ast.Store), call), copies, [node]), node)


def _outermost_functions(node: ast.AST) -> Iterator[ast.FunctionDef | ast.Lambda]:
    for child in ast.iter_child_nodes(node):
        yield from [child] if isinstance(child, _FUNCTIONS) else _outermost_functions(child)


def _inner_codes(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _inner_codes(constant)


def _spans(function: ast.FunctionDef | ast.Lambda, line: int) -> bool:
    first = min(node.lineno for node in [function, *getattr(function, "decorator_list", [])])
    return first <= line <= (function.end_lineno or first)


@cache
def _rewritten(file: str, source: str, codes: frozenset[CodeType]) -> dict[CodeType, CodeType]:
    tree = ast.parse(source, file)
    before = list(_inner_codes(compile(tree, file, "exec", dont_inherit=True)))
    for function in _outermost_functions(tree):
        if any(_spans(function, code.co_firstlineno) for code in codes):
            _Rewriter(function).rewrite()
    after = _inner_codes(compile(ast.fix_missing_locations(tree), file, "exec", dont_inherit=True))
    # Code equals what its source compiles to unless the file has been edited since it was imported.
    pairs = zip(before, after, strict=True)
    return {old: new for old, new in pairs if _identity(old) == _identity(new) and old in codes}


def _identity(code: CodeType) -> tuple[Any, ...]:
    return code.co_qualname, code.co_firstlineno, code.co_freevars


def with_branch_calls(file: str, codes: frozenset[CodeType]) -> dict[CodeType, CodeType]:
    """The rewritten form of each of a file's codes whose source is at hand."""
    try:
        return _rewritten(file, "".join(linecache.getlines(file)), codes)
    except (SyntaxError, ValueError):
        return {}
