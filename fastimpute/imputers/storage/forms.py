"""The forms of stored values: how each is written, read back and checked.

A description is a tree of forms, and docs/code-map.md says how to write one. The checks hold
every type, shape and index to it, so that no file can send a kernel outside its arrays.
"""

import ast
import copy
import dataclasses
import functools
import operator
import pkgutil
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

import numpy as np

from fastimpute.imputers.storage.archive import Fields, UnknownNameError, refusal

Sizes = dict[str, Any]
PART, VERSION = "@part", "@version"
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
}


@functools.cache
def _parsed(expression: str) -> ast.expr:
    return ast.parse(expression, mode="eval").body


def _evaluate(node: ast.expr, sizes: Sizes) -> Any:
    """The value of a size or a range. In `sizes`, "self" is the record and "x" the value."""
    match node:
        case ast.Constant(constant):
            return constant
        case ast.Name(name):
            return np.inf if name == "inf" else sizes[name]
        case ast.Attribute(owner, name):
            return getattr(_evaluate(owner, sizes), name)
        case ast.Call(ast.Name("len"), [argument]):
            return len(_evaluate(argument, sizes))
        case ast.UnaryOp(ast.USub(), operand):
            return -_evaluate(operand, sizes)
        case ast.BinOp(left, sign, right):
            return _OPERATORS[type(sign)](_evaluate(left, sizes), _evaluate(right, sizes))
        case ast.Compare(left, signs, rights):
            sides = [_evaluate(side, sizes) for side in (left, *rights)]
            steps = zip(signs, sides, sides[1:], strict=False)
            return all(np.asarray(_OPERATORS[type(sign)](a, b)).all() for sign, a, b in steps)
    raise TypeError(f"Cannot read {ast.unparse(node)!r} in a description.")


class Form:
    """A value of one of `types`, stored as it is. Subclasses hold arrays, or other forms."""

    shape: list[str] | None = None
    within: str | None = None
    is_optional = False
    attribute: str | None = None
    sizes: Mapping[str, str] = {}

    def __init__(self, *types: type, within: str | None = None) -> None:
        self.types, self.within = types, within

    def _with(self, **changes: Any) -> Self:
        changed = copy.copy(self)
        vars(changed).update(changes)
        return changed

    def or_none(self) -> Self:
        return self._with(is_optional=True)

    def where(self, **sizes: str) -> Self:
        """Give sizes that hold for this value, and for all inside it."""
        return self._with(sizes=sizes)

    def kept_as(self, attribute: str) -> Self:
        """Name the attribute that holds the value, if it is not the stored name."""
        return self._with(attribute=attribute)

    def write(self, value: Any) -> Any:
        """The plain data of a value."""
        return None if value is None else self._write(value)

    def read(self, plain: Any) -> Any:
        """The inverse of `write`. It checks names only, and leaves the rest to `check`."""
        return None if plain is None else self._read(plain)

    def check(self, value: Any, sizes: Sizes, place: str) -> None:
        """Raise ValueError unless the type, shape and range of `value` are as described."""
        sizes = dict(sizes)
        self._check_type(value, sizes, place)
        self._check_contents(value, sizes, place)

    def _write(self, value: Any) -> Any:
        return value

    def _read(self, plain: Any) -> Any:
        return plain

    def _fits(self, value: Any) -> bool:
        return isinstance(value, self.types)

    def _check_inside(self, value: Any, sizes: Sizes, place: str) -> None:
        """Check the values that this one holds."""

    def _check_type(self, value: Any, sizes: Sizes, place: str) -> None:
        """Also adds to `sizes` those that the shape is the first to name."""
        if value is None and self.is_optional:
            return
        if not self._fits(value):
            found = getattr(value, "dtype", type(value).__name__)
            raise ValueError(f"{place} is of the wrong type, {found}")
        for word, size in self._axes(value, place):
            if word.isidentifier() and word not in self.sizes:
                sizes.setdefault(word, size)

    def _check_contents(self, value: Any, sizes: Sizes, place: str) -> None:
        if value is None:
            return
        sizes = sizes | {name: _evaluate(_parsed(n), sizes) for name, n in self.sizes.items()}
        for word, size in self._axes(value, place):
            if word != "_" and size != _evaluate(_parsed(word), sizes):
                raise ValueError(f"{place} has {size} entries for {word} in {self.shape}")
        if self.within and not _evaluate(_parsed(self.within), sizes | {"x": value}):
            raise ValueError(f"{place} is outside {self.within!r}")
        self._check_inside(value, sizes, place)

    def _axes(self, value: Any, place: str) -> Iterable[tuple[str, int]]:
        if self.shape is None:
            return ()
        found = value.shape if isinstance(value, np.ndarray) else (len(value),)
        if len(found) != len(self.shape):
            raise ValueError(f"{place} has the shape {found}, not {self.shape}")
        return zip(self.shape, found, strict=True)


class Array(Form):
    def __init__(self, dtype: type, shape: str, within: str | None = None) -> None:
        self.dtype, self.shape, self.within = np.dtype(dtype), shape.split(), within
        if self.dtype.kind in "iu" and within is None:
            raise TypeError("An array of integers may hold indices, so it needs a range.")

    def _fits(self, value: Any) -> bool:
        return isinstance(value, np.ndarray) and value.dtype == self.dtype


class Choice(Form):
    """One of some words."""

    def __init__(self, *words: str) -> None:
        super().__init__(str)
        self.words = words

    def _read(self, plain: Any) -> Any:
        if plain not in self.words:
            raise UnknownNameError(f"the choice {plain!r}")
        return plain


class ListOf(Form):
    def __init__(self, item: Form, length: str = "_", kind: type = list) -> None:
        super().__init__(kind)
        self.item, self.shape = item, [length]

    def _write(self, value: Any) -> Any:
        return [self.item.write(item) for item in value]

    def _read(self, plain: Any) -> Any:
        return self.types[0](item for item in map(self.item.read, plain) if item is not DROPPED)

    def _check_inside(self, value: Any, sizes: Sizes, place: str) -> None:
        for k, item in enumerate(value):
            self.item.check(item, sizes, f"{place}[{k}]")


class DictOf(Form):
    def __init__(self, key: Form, item: Form) -> None:
        super().__init__(dict)
        self.key, self.item = key, item

    def _write(self, value: Any) -> Any:
        return {key: self.item.write(item) for key, item in value.items()}

    def _read(self, plain: Any) -> Any:
        items = ((key, self.item.read(item)) for key, item in plain.items())
        return {key: item for key, item in items if item is not DROPPED}

    def _check_inside(self, value: Any, sizes: Sizes, place: str) -> None:
        for key, item in value.items():
            self.key.check(key, sizes, f"a key of {place}")
            self.item.check(item, sizes, f"{place}[{key!r}]")
            if isinstance(self.item, OneOf) and self.item.name_of(item) != key:
                raise ValueError(f"{place} has a part under the name of another")


class Record(Form):
    """A dataclass or named tuple, given as "module:class", and the form of each stored name."""

    version = 1

    def __init__(self, path: str, /, **fields: Form) -> None:
        self.path, self.fields = path, fields

    def revised(self, version: int, upgrade: Callable[[Fields, int], Fields]) -> Self:
        """`upgrade` turns the plain fields of any earlier version into those of this one."""
        return self._with(version=version, upgrade=upgrade)

    def upgrade(self, fields: Fields, version: int) -> Fields:
        raise ValueError(f"a part has the version {version}")

    @functools.cached_property
    def kind(self) -> Any:
        return pkgutil.resolve_name(self.path)

    def attributes(self) -> dict[str, str]:
        """The attribute of each stored name that is still in use."""
        kept = ((name, form) for name, form in self.fields.items() if form is not DROPPED)
        return {name: form.attribute or name for name, form in kept}

    def _write(self, value: Any) -> Any:
        plain = Fields({VERSION: self.version} if self.version > 1 else {})
        for name, attribute in self.attributes().items():
            plain[name] = self.fields[name].write(getattr(value, attribute))
        return plain

    def _read(self, plain: Any) -> Any:
        plain = Fields(plain)
        if (version := plain.pop(VERSION, 1)) > self.version:
            raise UnknownNameError(f"version {version} of a part")
        if version < self.version:
            plain = self.upgrade(plain, version)
        for name in plain.keys() - self.fields.keys():
            raise UnknownNameError(f"the field {name!r}")
        present = (pair for pair in self.attributes().items() if pair[0] in plain)
        values = {attribute: self.fields[name].read(plain[name]) for name, attribute in present}
        return self.kind(**values) if issubclass(self.kind, tuple) else _built(self.kind, values)

    def _fits(self, value: Any) -> bool:
        return path_of(value) == self.path

    def _check_inside(self, value: Any, sizes: Sizes, place: str) -> None:
        sizes = sizes | {"self": value}
        values = {name: getattr(value, attribute) for name, attribute in self.attributes().items()}
        for name, field in values.items():
            self.fields[name]._check_type(field, sizes, f"{place}.{name}")
        for name, field in values.items():
            self.fields[name]._check_contents(field, sizes, f"{place}.{name}")
        if hasattr(value, "check_state"):
            try:
                value.check_state(sizes)
            except ValueError as error:
                raise ValueError(f"{place}: {error}") from error


def _built(kind: Any, values: dict[str, Any]) -> Any:
    record = object.__new__(kind)  # its constructor might compute with values not yet checked
    for field in dataclasses.fields(kind):  # a plain default is an attribute of the class
        if field.default_factory is not dataclasses.MISSING:
            values.setdefault(field.name, field.default_factory())
    vars(record).update(values)
    return record


def path_of(value: Any) -> str:
    return f"{type(value).__module__}:{type(value).__qualname__}"


class OneOf(Form):
    """Any of some records, which is stored with its name among them."""

    def __init__(self, parts: Mapping[str, Form]) -> None:
        self.parts = parts

    def name_of(self, value: Any) -> str:
        for name, part in self.parts.items():
            if part._fits(value):
                return name
        raise refusal(value, "a part of the model")

    def _write(self, value: Any) -> Any:
        name = self.name_of(value)
        return Fields({PART: name} | self.parts[name].write(value))

    def _read(self, plain: Any) -> Any:
        plain = Fields(plain)
        if (name := plain.pop(PART)) not in self.parts:
            raise UnknownNameError(f"the part {name!r}")
        return DROPPED if self.parts[name] is DROPPED else self.parts[name].read(plain)

    def _fits(self, value: Any) -> bool:
        return value is not None

    def _check_inside(self, value: Any, sizes: Sizes, place: str) -> None:
        self.parts[self.name_of(value)].check(value, sizes, place)


DROPPED = Form()  # a field or a part that older files hold, and that is no longer read
ANY = Form(object)
TEXT = Form(str)
FLAG = Form(bool, np.bool_)


def integer(within: str | None = None) -> Form:
    """Narrower NumPy types would overflow, or compile a kernel again."""
    return Form(int, np.int64, within=within)


def number(within: str | None = None) -> Form:
    return Form(float, np.float32, int, np.int64, within=within)


floats = functools.partial(Array, np.float64)
singles = functools.partial(Array, np.float32)
bools = functools.partial(Array, np.bool_)
integers = functools.partial(Array, np.int64)
NUMBER = number()
POSITIVE = number("0 < x < inf")
SEED = integer("0 <= x")
COLUMN = integer("0 <= x < columns")
