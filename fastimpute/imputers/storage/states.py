"""A fitted imputer <-> plain data, by its annotations. No class is stored, only names in tables."""

import dataclasses
from typing import Any

from fastimpute.imputers.storage.declarations import (
    Declared,
    Table,
    class_named,
    fields_of,
    is_imputer,
    name_of,
)
from fastimpute.imputers.storage.errors import UnknownNameError
from fastimpute.imputers.storage.values import Fields, refusal
from fastimpute.methods import METHODS

MODEL = Declared("part", METHODS)
# Regressors that an option may hold. They are stored unfitted, as the methods use them.
CORES = {
    "lssvm": "fastimpute.imputers.regressors:LSSVMRegressor",
    "pls": "fastimpute.imputers.regressors:PLSRegressor",
}


def _version_of(kind: type) -> int:
    return getattr(kind, "state_version", 1)


def to_plain(value: Any, declared: Declared) -> Any:
    """The data of `value`, whose every record becomes `Fields`."""
    if value is None:
        return None
    match declared.form:
        case "choice":
            return next(name for name, choice in declared.kind.items() if choice == value)
        case "list":
            return [to_plain(item, declared.items[0]) for item in value]
        case "tuple":
            return tuple(map(to_plain, value, declared.items))
        case "dict":
            keys, items = declared.items
            return {to_plain(key, keys): to_plain(item, items) for key, item in value.items()}
        case "record":
            return plain_fields(value)
        case "part":
            return _plain_part(value, declared.kind)
    return value


def plain_fields(record: Any) -> Fields:
    fields = fields_of(record.__class__).items()
    return Fields({n: to_plain(getattr(record, n), of) for n, of in fields if hasattr(record, n)})


def _plain_part(value: Any, table: Table) -> Fields:
    if (name := name_of(type(value), table)) is None:
        raise refusal(value, "the model")
    part = Fields(name=name, version=_version_of(type(value)))
    if is_imputer(type(value)):
        part["options"] = _plain_options(value)
        part["feature_names"] = getattr(value, "feature_names_in_", None)
        part["output"] = getattr(value, "_sklearn_output_config", {}).get("transform")
    part["state"] = plain_fields(value)
    return part


def _plain_options(estimator: Any) -> Fields:
    options = Fields(estimator.get_params(deep=False))
    for option, value in options.items():
        if name := name_of(type(value), CORES):
            options[option] = Fields(name=name, options=_plain_options(value))
    return options


def from_plain(plain: Any, declared: Declared) -> Any:
    """The inverse of `to_plain`. It checks names only, and leaves the rest to `check_state`."""
    if plain is None:
        return None
    match declared.form:
        case "choice":
            if plain not in declared.kind:
                raise UnknownNameError(f"the choice {plain!r}")
            return declared.kind[plain]
        case "list":
            return declared.kind(from_plain(item, declared.items[0]) for item in plain)
        case "tuple":
            return tuple(from_plain(*pair) for pair in zip(plain, declared.items, strict=True))
        case "dict":
            keys, items = declared.items
            if declared.by_name and any(part and part["name"] != n for n, part in plain.items()):
                raise ValueError("a part is stored under the name of another")
            return {from_plain(key, keys): from_plain(item, items) for key, item in plain.items()}
        case "record":
            return _record(declared.kind, plain)
        case "part":
            return _part(declared.kind, plain)
    return plain


def _built_fields(kind: type, plain: Fields) -> dict[str, Any]:
    fields = fields_of(kind)
    for name in plain.keys() - fields.keys():
        raise UnknownNameError(f"the field {name!r}")
    return {name: from_plain(value, fields[name]) for name, value in plain.items()}


def _record(kind: Any, plain: Fields) -> Any:
    values = _built_fields(kind, plain)
    if issubclass(kind, tuple):
        return kind(**values)
    record = object.__new__(kind)  # its constructor might compute with values not yet checked
    for field in dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ():
        if field.default_factory is not dataclasses.MISSING:
            values.setdefault(field.name, field.default_factory())
        elif field.default is not dataclasses.MISSING:
            values.setdefault(field.name, field.default)
    for name, value in values.items():
        object.__setattr__(record, name, value)
    return record


def _known_class(table: Table, name: str) -> Any:
    if name not in table:
        raise UnknownNameError(f"the {'method' if table is METHODS else 'part'} {name!r}")
    return class_named(table, name)


def _part(table: Table, plain: Fields) -> Any:
    kind, version, state = _known_class(table, plain["name"]), plain["version"], plain["state"]
    if version > _version_of(kind):
        raise UnknownNameError(f"version {version} of {plain['name']!r}")
    if version < _version_of(kind):
        state = kind.upgrade_state(state, version)
    if not is_imputer(kind):
        return _record(kind, state)
    imputer = _estimator(kind, plain["options"]).set_output(transform=plain["output"])
    vars(imputer).update(_built_fields(kind, state), _fitted=True)
    if plain["feature_names"] is not None:
        imputer.feature_names_in_ = plain["feature_names"]
    return imputer


def _estimator(kind: Any, options: Fields) -> Any:
    estimator = kind()  # options added since the file was written keep their defaults
    for name in options.keys() - estimator.get_params(deep=False).keys():
        raise UnknownNameError(f"the option {name!r}")
    for name, value in options.items():
        if isinstance(value, Fields):
            value = _estimator(_known_class(CORES, value["name"]), value["options"])
        setattr(estimator, name, value)
    return estimator
