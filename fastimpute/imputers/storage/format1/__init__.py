"""Format 1 stored the fields of the classes of release 0.1. This turns them into today's data.

Nothing here calls a kernel until `check_state` has passed the data that it would get.
"""

from typing import Any

import numpy as np

from fastimpute.imputers.storage.checks import check_state
from fastimpute.imputers.storage.errors import UnknownNameError
from fastimpute.imputers.storage.format1.auto import complete_auto, migrate_auto
from fastimpute.imputers.storage.format1.schema import migrate_schema
from fastimpute.imputers.storage.states import MODEL, from_plain, plain_fields
from fastimpute.imputers.storage.values import Fields, decode
from fastimpute.methods.knn import group_donors

_CORES = {"LSSVMRegressor": "lssvm", "PLSRegressor": "pls"}
_BY_ROW = ("mean", "knn", "mcmc", "missforest")
_REGRESSIONS = ("mlp", "stepwise")
_FOLLOWS_ORDER = 0.5  # the semivariance of successive rows, under which a line beats the mean


def _is_option(name: str) -> bool:
    return not (name.startswith("_") or name.endswith("_"))


def _without_classes(tree: Any) -> Any:
    if not isinstance(tree, list):
        return tree
    if tree[0] != "class":
        return [tree[0], *map(_without_classes, tree[1:])]
    fields = {name: _without_classes(part) for name, part in tree[2].items()}
    if tree[1] in _CORES:
        options = {name: value for name, value in fields.items() if _is_option(name)}
        return {"name": _CORES[tree[1]], "options": options}
    return fields


def _rename(fields: Fields, **new_by_old: str) -> None:
    for old, new in new_by_old.items():
        fields[new] = fields.pop(old)


def _migrate_method(method: str, state: Fields) -> None:
    if method in ("correlation", "pls"):
        state["ending_"] = state["ending_"]["draft"]
        _rename(state["ending_"], doubt="sd")
    match method:
        case "correlation":
            _rename(state["tiers_"]["training"], partners="neighbours")
        case "pls":
            _rename(state["pls_"], account="diagnostics")
            _rename(state["pls_"]["models"], ladders="lag_tables")
        case "mcmc":
            del state["limits_"]  # the schema holds them now
        case "missforest":
            del state["lowest_"]
        case "knn":
            del state["read_together_"]
            state["donors_"] = plain_fields(group_donors(state["donors_"]))


def _used_row_order(method: str, state: Fields) -> bool:
    schema = state["schema_"]
    if schema["axis_kind"] == "time":
        return True
    if model := state.get("model_") if method == "auto" else None:
        return bool(model["plan"]["series"])
    numbers = schema["used"][schema["is_number"][schema["used"]]]
    follows = schema["variogram"]["gamma"][0, numbers] < _FOLLOWS_ORDER
    if method in _REGRESSIONS and schema["axis_kind"] == "rows":  # they now treat all columns alike
        return bool(2 * follows.sum() >= len(follows))
    return method not in _BY_ROW or bool(follows.any() or not len(follows))


def migrate(tree: Any, arrays: list[np.ndarray]) -> Any:
    """The imputer of a format-1 file."""
    method, old = tree[1], decode(_without_classes(tree), arrays.__getitem__)
    options = Fields({name: value for name, value in old.items() if _is_option(name)})
    state = Fields({name: value for name, value in old.items() if name.endswith("_")})
    auto, ordered = (
        state.get("model_") if method == "auto" else None,
        _used_row_order(method, state),
    )
    if len(state["schema_"]["used"]):
        _migrate_method(method, state)
    if auto:
        state["model_"] = migrate_auto(auto)
    schema = migrate_schema(state["schema_"], options.get("limits"), ordered, auto)
    state.update(schema_=schema, flags_=[], detector_=None, errors_=None)
    plain = Fields(name=method, version=1, options=options, state=state)
    plain["feature_names"] = state.pop("feature_names_in_", None)
    plain["output"] = old.get("_sklearn_output_config", {}).get("transform")
    try:
        check_state(imputer := from_plain(plain, MODEL))
    except UnknownNameError as error:  # no later release writes this format
        raise ValueError(f"it holds {error}") from error
    if auto:
        complete_auto(imputer, auto)
        check_state(imputer)
    return imputer
