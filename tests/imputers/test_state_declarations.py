"""What annotations can declare about fitted state, shown on a toy method."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import pytest

from fastimpute import MeanImputer, load
from fastimpute.imputers.estimators import Imputer
from fastimpute.imputers.storage import NewerFormatError
from fastimpute.kernels.policy import Floats, Ints
from fastimpute.methods import METHODS


class Lags(NamedTuple):
    inputs: Annotated[Ints, "inputs", "0 <= . < columns"]
    coef: Annotated[Floats, "inputs+1 2*lags"]
    lags: Annotated[int, "1 <= . <= 3"]
    scale: Literal["plain", "log"] = "plain"


@dataclass(frozen=True)
class Offsets:
    starts: Annotated[Ints, "_", "0 <= . <= len(values)"]
    values: Annotated[Floats, "_"]

    def check_state(self, sizes):
        if (np.diff(self.starts) < 0).any():
            raise ValueError("starts fall")


PARTS = {"lags": Lags, "offsets": Offsets}


@dataclass(kw_only=True, repr=False, eq=False)
class Toy(MeanImputer):
    parts_: Annotated[dict[str, Any], PARTS] = field(init=False)
    each_: Annotated[list[Annotated[Lags | Offsets | None, PARTS]], "columns"] = field(init=False)
    narrow_: Annotated[Lags, "columns = 2"] = field(init=False)
    by_column_: dict[Annotated[int, "0 <= . < columns"], tuple[float, str]] = field(init=False)
    sites_: list[Imputer] = field(init=False)


LAGS = Lags(np.array([0, 1]), np.ones((3, 2)), 1)
OFFSETS = Offsets(np.array([0, 2]), np.ones(2))


@pytest.fixture
def toy(monkeypatch):
    monkeypatch.setitem(METHODS, "toy", Toy)
    table = np.random.default_rng(0).standard_normal((9, 3))
    toy = Toy().fit(table)
    toy.parts_, toy.each_ = {"offsets": OFFSETS, "lags": LAGS}, [LAGS, None, OFFSETS]
    toy.narrow_, toy.by_column_ = LAGS._replace(scale="log"), {2: (0.5, "a")}
    toy.sites_ = [MeanImputer(level=0.5).fit(table[:, :2])]
    return toy


@pytest.fixture
def path(tmp_path):
    return tmp_path / "toy.npz"


def test_parts_come_back_by_name_and_imputers_by_method(toy, path):
    toy.save(path)
    loaded = load(path)
    for name in ("parts_", "each_", "narrow_", "by_column_", "sites_"):
        assert repr(getattr(loaded, name)) == repr(getattr(toy, name))
    gap = np.array([[np.nan, 1]])
    assert loaded.sites_[0].transform(gap)[0, 0] == toy.sites_[0].transform(gap)[0, 0]


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("narrow_", LAGS._replace(inputs=np.array([0, 2])), "outside '0 <= . < columns'"),
        ("narrow_", LAGS._replace(inputs=np.array([-1, 0])), "outside"),
        ("narrow_", LAGS._replace(inputs=np.array([0, 1], np.int32)), "wrong type, int32"),
        ("narrow_", LAGS._replace(inputs=np.array([0])), r"coef has the shape \(3, 2\)"),
        ("narrow_", LAGS._replace(coef=np.ones(3)), "coef has the shape"),
        ("narrow_", LAGS._replace(lags=2), "coef has the shape"),
        ("narrow_", LAGS._replace(lags=0, coef=np.ones((3, 0))), "lags is outside"),
        ("narrow_", LAGS._replace(scale="root"), "scale is of the wrong type"),
        ("narrow_", None, "wrong type"),
        ("each_", [None], "each_ has the shape"),
        ("each_", [None, None, Offsets(np.array([3]), np.ones(2))], r"\[2\]\.starts is outside"),
        ("parts_", {"offsets": Offsets(np.array([2, 0]), np.ones(2))}, "starts fall"),
        ("by_column_", {3: (0.5, "a")}, "outside"),
        ("by_column_", {2: ("a", "a")}, "wrong type"),
        ("extra_", 1, "extra_ is not declared"),
    ],
)
def test_state_that_breaks_its_declaration_is_not_saved(toy, path, name, value, message):
    setattr(toy, name, value)
    with pytest.raises(ValueError, match=message):
        toy.save(path)


def test_a_part_that_this_release_lacks_needs_a_later_one(toy, path, monkeypatch):
    toy.save(path)
    monkeypatch.delitem(PARTS, "offsets")
    with pytest.raises(NewerFormatError, match="'offsets', which this release does not have"):
        load(path)


def test_a_part_changes_its_version_alone(toy, path, monkeypatch):
    def upgrade_state(state, version):
        return {**state, "values": state["values"] + version}

    toy.save(path)
    with monkeypatch.context() as later:
        later.setattr(Offsets, "state_version", 2, raising=False)
        later.setattr(Offsets, "upgrade_state", upgrade_state, raising=False)
        (loaded := load(path)).save(path)
        assert loaded.parts_["offsets"].values.tolist() == [2, 2]
    with pytest.raises(NewerFormatError, match="version 2 of 'offsets'"):
        load(path)
