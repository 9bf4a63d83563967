"""What a description can say of stored state, shown on a toy model."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pytest

from fastimpute.imputers.storage.archive import UnknownNameError
from fastimpute.imputers.storage.forms import (
    COLUMN,
    DROPPED,
    NUMBER,
    TEXT,
    Choice,
    DictOf,
    ListOf,
    OneOf,
    Record,
    floats,
    integer,
    integers,
)


class Lags(NamedTuple):
    inputs: np.ndarray
    coef: np.ndarray
    lags: int
    scale: str = "plain"


@dataclass(frozen=True)
class Offsets:
    starts: np.ndarray
    values: np.ndarray = field(default_factory=lambda: np.zeros(9))

    def check_state(self, sizes):
        if (np.diff(self.starts) < 0).any():
            raise ValueError("starts fall")


@dataclass
class Toy:
    parts: dict[str, Any]
    each: list[Any]
    narrow: Lags
    by_column: dict[int, tuple[float, float]]


@pytest.fixture(autouse=True)
def _classes_by_path(monkeypatch):
    monkeypatch.setattr("pkgutil.resolve_name", lambda path: globals()[path.partition(":")[2]])


STARTS = integers("_", "0 <= x <= len(self.values)")
LAGS_FORM = Record(
    f"{__name__}:Lags",
    inputs=integers("inputs", "0 <= x < columns"),
    coef=floats("inputs+1 2*self.lags"),
    lags=integer("1 <= x <= 3"),
    scale=Choice("plain", "log"),
)
OFFSETS_FORM = Record(f"{__name__}:Offsets", starts=STARTS, values=floats("_"))
PARTS = OneOf({"lags": LAGS_FORM, "offsets": OFFSETS_FORM})
TOY_FORM = Record(
    f"{__name__}:Toy",
    parts=DictOf(TEXT, PARTS),
    each=ListOf(PARTS.or_none(), "columns"),
    narrow=LAGS_FORM.where(columns="2"),
    by_column=DictOf(COLUMN, ListOf(NUMBER, "2", tuple)),
)
LAGS = Lags(np.array([0, 1]), np.ones((3, 2)), 1)
OFFSETS = Offsets(np.array([0, 2]), np.ones(2))
TOY = Toy({"offsets": OFFSETS, "lags": LAGS}, [LAGS, None, OFFSETS], LAGS, {2: (0.5, 1.0)})


def test_state_comes_back_as_it_was():
    loaded = TOY_FORM.read(TOY_FORM.write(TOY))
    TOY_FORM.check(loaded, {"columns": 3}, "toy")
    assert repr(loaded) == repr(TOY)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("narrow", LAGS._replace(inputs=np.array([0, 2])), "outside '0 <= x < columns'"),
        ("narrow", LAGS._replace(inputs=np.array([-1, 0])), "outside"),
        ("narrow", LAGS._replace(inputs=np.array([0, 1], np.int32)), "wrong type, int32"),
        ("narrow", LAGS._replace(inputs=np.array([0])), r"coef has 3 entries for inputs\+1"),
        ("narrow", LAGS._replace(coef=np.ones(3)), "coef has the shape"),
        ("narrow", LAGS._replace(lags=2), "coef has 2 entries"),
        ("narrow", LAGS._replace(lags=0, coef=np.ones((3, 0))), "lags is outside"),
        ("narrow", None, "wrong type"),
        ("each", [None], "each has 1 entries for columns"),
        ("each", [None, None, Offsets(np.array([3]), np.ones(2))], r"\[2\]\.starts is outside"),
        ("each", [None, None, TOY], "of class Toy"),
        ("parts", {"offsets": Offsets(np.array([2, 0]), np.ones(2))}, "starts fall"),
        ("parts", {"lags": OFFSETS}, "under the name of another"),
        ("by_column", {3: (0.5, 1.0)}, "outside"),
        ("by_column", {2: ("a", 1.0)}, "wrong type"),
    ],
)
def test_state_that_breaks_its_description_is_refused(name, value, message):
    with pytest.raises(ValueError, match=message):
        TOY_FORM.check(replace(TOY, **{name: value}), {"columns": 3}, "toy")


def test_an_array_of_integers_needs_a_range():
    with pytest.raises(TypeError, match="needs a range"):
        integers("columns")


def test_a_stored_name_need_not_be_the_attribute():
    form = Record(f"{__name__}:Offsets", cuts=STARTS.kept_as("starts"), values=floats("_"))
    assert list(form.write(OFFSETS)) == ["cuts", "values"]
    assert repr(form.read(form.write(OFFSETS))) == repr(OFFSETS)


def test_a_field_that_a_file_lacks_takes_its_default():
    earlier = Record(f"{__name__}:Offsets", starts=STARTS).write(OFFSETS)
    assert OFFSETS_FORM.read(earlier).values.tolist() == [0] * 9


def test_a_dropped_field_or_part_is_passed_over():
    later = Record(f"{__name__}:Offsets", starts=STARTS, values=DROPPED)
    assert list(later.write(later.read(OFFSETS_FORM.write(OFFSETS)))) == ["starts"]
    fewer, plain = OneOf({"lags": LAGS_FORM, "offsets": DROPPED}), TOY_FORM.write(TOY)
    assert list(DictOf(TEXT, fewer).read(plain["parts"])) == ["lags"]
    assert len(ListOf(fewer).read(plain["each"])) == 2


def test_a_part_changes_its_version_alone():
    later = OFFSETS_FORM.revised(2, lambda old, version: old | {"values": old["values"] + version})
    upgraded = later.write(later.read(OFFSETS_FORM.write(OFFSETS)))
    assert later.read(upgraded).values.tolist() == [2, 2]
    with pytest.raises(UnknownNameError, match="version 2"):
        OFFSETS_FORM.read(upgraded)


def test_an_unknown_part_or_choice_is_named():
    with pytest.raises(UnknownNameError, match="the part 'offsets'"):
        OneOf({"lags": LAGS_FORM}).read(PARTS.write(OFFSETS))
    with pytest.raises(UnknownNameError, match="the choice 'root'"):
        LAGS_FORM.read(LAGS_FORM.write(LAGS._replace(scale="root")))
