"""Format 1 stored the fields of the classes of release 0.1. This turns them into today's data."""

from typing import Any

import numpy as np

from fastimpute.imputers.methods import METHODS
from fastimpute.imputers.storage.checks import check_state
from fastimpute.imputers.storage.states import MODEL, from_plain
from fastimpute.imputers.storage.values import Fields, decode
from fastimpute.models.nearest import group_donors

_CORES = {"LSSVMRegressor": "lssvm", "PLSRegressor": "pls"}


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


def _ending(state: Fields) -> None:
    state["ending_"] = state["ending_"]["draft"]
    _rename(state["ending_"], doubt="sd")


def _correlation(state: Fields) -> None:
    _ending(state)
    _rename(state["tiers_"]["training"], partners="neighbours")


def _pls(state: Fields) -> None:
    _ending(state)
    _rename(state["pls_"], account="diagnostics")
    _rename(state["pls_"]["models"], ladders="lag_tables")


def _knn(state: Fields) -> None:
    del state["read_together_"]
    state["donors_"] = Fields(group_donors(state["donors_"])._asdict())


_METHODS = {"correlation": _correlation, "pls": _pls, "knn": _knn}


def migrate(tree: Any, arrays: list[np.ndarray]) -> Any:
    """The imputer of a format-1 file."""
    method, old = tree[1], decode(_without_classes(tree), arrays.__getitem__)
    if method not in METHODS:
        raise ValueError(f"it holds a {method}")
    plain = Fields(
        name=method,
        version=1,
        feature_names=old.pop("feature_names_in_", None),
        output=old.get("_sklearn_output_config", {}).get("transform"),
        options=Fields({name: value for name, value in old.items() if _is_option(name)}),
        state=Fields({name: value for name, value in old.items() if name.endswith("_")}),
    )
    if method in _METHODS and len(old["schema_"]["used"]):
        _METHODS[method](plain["state"])
    imputer = from_plain(plain, MODEL)
    check_state(imputer)
    return imputer
