"""What the annotations of fitted state declare. docs/model-files.md gives the syntax."""

import ast
import dataclasses
import enum
import functools
import operator
import pkgutil
import re
import types
import typing
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, Union

import numpy as np

from fastimpute.methods import METHODS

Table = Mapping[str, Any]
Form = Literal["value", "choice", "array", "list", "tuple", "dict", "record", "part"]

ELEMENT = "element"
_DOT = re.compile(r"(?<![\w)\]])\.(?!\d)")
# The types that stand for each. Narrower NumPy types would overflow, or compile a kernel again.
_SCALARS: dict[Any, tuple[type, ...]] = {
    bool: (bool, np.bool_),
    int: (int, np.int64),
    float: (float, np.float32, int, np.int64),
    str: (str,),
    Any: (object,),
    Hashable: (object,),
}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {"len": len, "min": min, "max": max}


@dataclasses.dataclass(frozen=True)
class Declared:
    """One annotation. `kind` is the types, choices, dtype, class or table of names of its form."""

    form: Form
    kind: Any
    items: tuple["Declared", ...] = ()
    optional: bool = False
    by_name: bool = False  # a dict whose keys name its parts
    shape: tuple[str, ...] | None = None
    ranges: tuple[str, ...] = ()
    bindings: tuple[tuple[str, str], ...] = ()


def is_imputer(kind: type) -> bool:
    return hasattr(kind, "fit_impute")


def class_named(table: Table, name: str) -> type:
    entry = table[name]
    return pkgutil.resolve_name(entry) if isinstance(entry, str) else entry


def name_of(kind: type, table: Table) -> str | None:
    path = f"{kind.__module__}:{kind.__qualname__}"
    return next((name for name, entry in table.items() if entry in (kind, path)), None)


@functools.cache
def fields_of(kind: Any) -> dict[str, Declared]:
    """The stored fields of a dataclass or named tuple, or the fitted attributes of an imputer."""
    hints = typing.get_type_hints(kind, include_extras=True)
    return {
        name: _declared(hint)
        for name, hint in hints.items()
        if ClassVar not in (hint, typing.get_origin(hint))
        and (name.endswith("_") or not is_imputer(kind))
    }


def _declared(hint: Any, table: Table | None = None) -> Declared:
    origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin is Annotated:
        table = next((note for note in arguments[1:] if isinstance(note, Mapping)), table)
        notes = [note for note in arguments[1:] if isinstance(note, str)]
        return functools.reduce(_noted, notes, _declared(arguments[0], table))
    if origin in (Union, types.UnionType):
        return _either(arguments, table)
    if origin in (list, Sequence) or (origin is tuple and arguments[-1] is Ellipsis):
        return Declared(
            "list", tuple if origin is tuple else list, (_declared(arguments[0], table),)
        )
    if origin is tuple:
        return Declared("tuple", tuple, tuple(_declared(item, table) for item in arguments))
    if origin in (dict, Mapping):
        items = _declared(arguments[0]), _declared(arguments[1], table)
        return Declared("dict", dict, items, by_name=table is not None and arguments[0] is str)
    if table is not None:
        return Declared("part", table)
    if origin is np.ndarray:
        return Declared("array", np.dtype(typing.get_args(arguments[1])[0]))
    if origin is Literal:
        return Declared("choice", {choice: choice for choice in arguments})
    if origin in _SCALARS:
        return Declared("value", _SCALARS[origin])
    if is_imputer(origin):
        return Declared("part", METHODS)
    if issubclass(origin, enum.Enum):
        return Declared("choice", dict(origin.__members__))
    if dataclasses.is_dataclass(origin) or hasattr(origin, "_fields"):
        return Declared("record", origin)
    raise TypeError(f"A model file cannot hold a {hint}.")


def _either(hints: tuple[Any, ...], table: Table | None) -> Declared:
    first, *others = [_declared(hint, table) for hint in hints if hint is not type(None)]
    if others and table is None:
        if any(other.form != "value" for other in (first, *others)):
            raise TypeError(f"A model file tells {hints} apart only by a table of names.")
        first = Declared("value", sum((other.kind for other in others), first.kind))
    return dataclasses.replace(first, optional=type(None) in hints)


def _noted(declared: Declared, note: str) -> Declared:
    if _DOT.search(note):
        return dataclasses.replace(declared, ranges=(*declared.ranges, note))
    if "=" in note:
        name, _, size = note.partition("=")
        return dataclasses.replace(declared, bindings=(*declared.bindings, (name.strip(), size)))
    return dataclasses.replace(declared, shape=tuple(note.split()))


def evaluate(expression: str, sizes: Mapping[str, Any], record: Any) -> Any:
    """The value of a declared size or range, whose names are `sizes` or fields of `record`."""

    def field(node: ast.expr) -> Any:
        return getattr(record, node.id) if isinstance(node, ast.Name) else value(node)

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Constant(constant):
                return constant
            case ast.Name(name):
                return sizes[name] if name in sizes else np.inf if name == "inf" else field(node)
            case ast.Attribute(owner, name):
                return getattr(field(owner), name)
            case ast.Subscript(owner, index):
                return field(owner)[value(index)]
            case ast.Call(ast.Name(name), arguments):
                return _FUNCTIONS[name](*map(field if name == "len" else value, arguments))
            case ast.UnaryOp(sign, operand):
                return _OPERATORS[type(sign)](value(operand))
            case ast.BinOp(left, sign, right):
                return _OPERATORS[type(sign)](value(left), value(right))
            case ast.Compare(left, signs, rights):
                sides = [value(side) for side in (left, *rights)]
                steps = zip(signs, sides, sides[1:], strict=False)
                return all(np.asarray(_OPERATORS[type(sign)](a, b)).all() for sign, a, b in steps)
        raise TypeError(f"Cannot read the declaration {expression!r}.")

    return value(_parsed(expression))


@functools.cache
def _parsed(expression: str) -> ast.expr:
    return ast.parse(_DOT.sub(ELEMENT, expression).strip(), mode="eval").body
