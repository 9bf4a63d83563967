"""A suite: comparisons described in a TOML file, for a CI job to run on every commit."""

import difflib
import tomllib
from collections.abc import Callable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from fastimpute.experiments.comparison import RARE_OPTIONS, make_experiment
from fastimpute.experiments.runner import Experiment
from fastimpute.experiments.specs import as_list, check_distinct, named
from fastimpute.lazy import lookup

REFERENCE = "(reference)"
SAMPLES = {name: f"fastimpute.samples:{name}" for name in ("dam", "fibre", "outburst")}

# The keywords that a case may set or take from the top of the file. `compare` checks their values.
_KEYWORDS = (
    *("methods", "patterns", "rates", "runs", "seed", "drivers", "hide", "metric", "level"),
    *RARE_OPTIONS,
    "version_key",
)
_SHARED = dict.fromkeys(_KEYWORDS, object)
_TOP = _SHARED | {"baseline": str, "gate": dict, "case": list}
_CASE = _SHARED | {"name": str, "file": str, "sample": str, "options": dict}
_GATE = {"error": Real, "time": Real, "reference": str}
_TYPE_NAMES = {list: "a list", str: "text", Real: "a number", dict: "a table"}

_DRAWS = np.random.default_rng(0).random((60, 8))
_GAPPY = np.where(_DRAWS < 0.1, np.nan, _DRAWS)  # the input of `fixed_workload`

Read = Callable[..., Any]


def fixed_workload(table: Any) -> Any:
    """A few milliseconds of work, which tell how fast the machine is just now.

    Like a fill, it makes many different small calls. Under changing load, the times of short
    fills varied 1.5-fold against one large matrix product, and 1.25-fold against this.
    """
    for _ in range(2):
        masked = np.ma.masked_invalid(_GAPPY)
        X = ((masked - masked.mean(axis=0)) / masked.std(axis=0)).filled(0)
        np.nanquantile(_GAPPY, [0.1, 0.9], axis=0)
        np.linalg.lstsq(X[:, 1:], X[:, 0])
        np.polyfit(X[:, 0], X[:, 1], 2)
        np.corrcoef(X.T)
        np.unique(X.round(1), return_counts=True)
        np.histogram(np.pad(X, 1))
        np.isin(X, X[0])
        np.array2string(X[0])
    return table


def _check_keys(given: Any, allowed: Mapping[str, Any], place: str) -> None:
    if not isinstance(given, dict):
        raise ValueError(f"{place} must be a table of keys and values.")
    for key, value in given.items():
        if key not in allowed:
            close = difflib.get_close_matches(key, allowed, 1)
            hint = f"Did you mean {close[0]!r}?" if close else f"Keys: {', '.join(allowed)}."
            raise ValueError(f"Unknown key {key!r} in {place}. {hint}")
        if not isinstance(value, kind := allowed[key]):
            raise ValueError(f"{key} in {place} must be {_TYPE_NAMES[kind]}, not {value!r}.")


def _table(case: dict[str, Any], folder: Path, read: Read) -> Any:
    if ("file" in case) == ("sample" in case):
        raise ValueError("Give it either a file or a sample.")
    options = dict(case.get("options", {}))
    if "join" in options:
        joined = options["join"] if isinstance(options["join"], list) else [options["join"]]
        options["join"] = [folder / str(file) for file in joined]
    try:
        if "file" in case:
            return read(folder / case["file"], **options)
        return lookup(SAMPLES, case["sample"], "sample")(**options)
    except TypeError as error:
        raise ValueError(f"Check its options: {error}.") from error


def _experiment(name: str, case: dict[str, Any], table: Any) -> Experiment:
    groups = as_list(case.get("options", {}).get("groups")) or None
    settings = {"runs": 10, "groups": groups} | {key: case[key] for key in _KEYWORDS if key in case}
    methods = named(settings.pop("methods", None))
    check_distinct("method", [name for name, _ in methods])
    methods.append((REFERENCE, case.get("gate", {}).get("reference", fixed_workload)))
    return make_experiment({name: table}, methods, missing=[], **settings)


class Suite:
    """An experiment for each case, whose last method is the reference for time.

    `error` and `time` are the shares by which those may grow. `files` are the tables read.
    """

    def __init__(self, content: dict[str, Any], path: Path, read: Read) -> None:
        _check_keys(content, _TOP, "the top of the file")
        _check_keys(gate := content.get("gate", {}), _GATE, "[gate]")
        self.error = gate.get("error", 0.02)
        self.time = gate.get("time", 0.5)
        if not (self.error >= 0 and self.time >= 0):
            raise ValueError("A tolerance in [gate] is a share of at least 0, like 0.02 for 2%.")
        if not (cases := content.get("case")):
            raise ValueError("It has no [[case]].")
        self.experiments = []
        for number, case in enumerate(cases, 1):
            _check_keys(case, _CASE, f"case {number}")
            name = case.get("name") or case.get("sample") or Path(case.get("file", "")).stem
            try:
                table = _table(case, path.parent, read)
                self.experiments.append(_experiment(name, content | case, table))
            except (ValueError, OSError) as cause:
                raise ValueError(f"Case {name or number}: {cause}") from cause
        check_distinct("case name", [one.datasets[0].name for one in self.experiments])
        self.baseline = path.parent / content.get("baseline", f"{path.stem}.baseline.json")
        self.files = [path.parent / case["file"] for case in cases if "file" in case]


def load_suite(path: Path, read: Read) -> Suite:
    """Read and check a suite with all its tables. `read` is `fastimpute.read_table`."""
    try:
        return Suite(tomllib.loads(path.read_text(encoding="utf-8-sig")), path, read)
    except OSError as error:
        raise OSError(f"Cannot read {path}: {error.strerror}.") from error
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
