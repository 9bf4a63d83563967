"""Read the methods of a comparison: specs, imputers and functions, each with any grid."""

import functools
import inspect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

from fastimpute.experiments.prepared import PreparedMethod, can_fill
from fastimpute.experiments.specs import (
    as_list,
    check_distinct,
    import_spec,
    is_importable_spec,
    is_named,
    name_of,
    parse_spec,
    plain_value,
)
from fastimpute.imputers.base import Imputer
from fastimpute.methods import METHODS, make_imputer


@dataclass(frozen=True)
class Method:
    """A method for `compare`, with what it needs beyond the default treatment.

    Parameters
    ----------
    method : a spec, an imputer or a function
    grid : mapping of options to lists of values, optional
        Each combination is compared as a method of its own, named `name:option=value`.
    labels : bool
        Give it the label columns as pandas categories, and not as indicator columns.
    """

    method: Any
    _: KW_ONLY
    grid: Mapping[str, Sequence[Any]] | None = None
    labels: bool = False


def _from_spec(spec: str) -> Any:
    name = spec.partition(":")[0].strip()
    if name.lower() in METHODS or not is_importable_spec(spec):
        return make_imputer(name, **parse_spec(spec)[1])
    if name == "sklearn.impute.IterativeImputer":
        from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    return import_spec(spec, "method")


def _check_usable(name: str, imputer: Any) -> None:
    if isinstance(imputer, type) or not (can_fill(imputer) or callable(imputer)):
        raise ValueError(
            f"The method {name!r} must be a name, a function, or an instance of an imputer "
            "with fit_transform, such as KNNImputer()."
        )
    if not can_fill(imputer):
        try:
            inspect.signature(imputer).bind("a table")
        except TypeError as error:
            raise ValueError(f"The method {name!r} must take one table: {error}.") from None
        except ValueError:  # built-in functions may have no signature
            pass


def _with_options(imputer: Any, options: dict[str, Any]) -> Any:
    if hasattr(imputer, "set_params"):
        return clone(imputer).set_params(**options)
    if can_fill(imputer):
        raise ValueError(f"A grid needs set_params, which {type(imputer).__name__} lacks.")
    return functools.partial(imputer, **options)


def _grid_points(name: str, given: Method) -> Iterator[tuple[str, Any]]:
    imputer = _from_spec(given.method) if isinstance(given.method, str) else given.method
    if not given.grid:
        yield name, imputer
        return
    try:
        for options in ParameterGrid(given.grid):
            words = [f"{option}={name_of(value)}" for option, value in options.items()]
            yield ":".join([name, *words]), _with_options(imputer, options)
    except TypeError as error:
        raise ValueError(f"Cannot use the grid of {name!r}: {error}") from error


def _as_method(name: str, given: Any) -> tuple[str, Method]:
    """A spec's options that have several values, as in `knn:n_neighbors=3|5`, are a grid."""
    if isinstance(given, Mapping):
        try:
            given = Method(**given)
        except TypeError:
            raise ValueError(
                f"The method {name!r} takes the keys method, grid and labels."
            ) from None
    method = given if isinstance(given, Method) else Method(given)
    if not isinstance(spec := method.method, str) or "|" not in spec:
        return name, method
    fixed = ":".join(part for part in spec.split(":") if "|" not in part)
    grid = {
        option.strip(): [plain_value(value.strip()) for value in values.split("|")]
        for option, _, values in (part.partition("=") for part in spec.split(":") if "|" in part)
    }
    whole = Method(fixed, grid={**grid, **(method.grid or {})}, labels=method.labels)
    return (fixed if name == spec else name), whole


def named_methods(methods: Any) -> list[tuple[str, Any]]:
    """Read a mapping of names to methods, or a list of methods and (name, method) pairs."""
    pairs = [
        one if is_named(one) else (name_of(one.method if isinstance(one, Method) else one), one)
        for one in (methods.items() if isinstance(methods, Mapping) else as_list(methods))
    ]
    return [(str(name), method) for name, method in pairs]


def prepare_methods(methods: Any, level: float = 0.95) -> list[PreparedMethod]:
    """Our methods give their bounds at `level`, unless they have one of their own."""
    prepared = []
    for pair in named_methods(methods):
        family, method = _as_method(*pair)
        for name, imputer in _grid_points(family, method):
            _check_usable(name, imputer)
            prepared.append(one := PreparedMethod(name, family, imputer, labels=method.labels))
            if one.is_ours and one.imputer.level == Imputer.level:
                one.imputer.level = level
    check_distinct("method", [method.name for method in prepared])
    return prepared
