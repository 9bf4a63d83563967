"""What the user asks of a fill, and the imputer and the columns that follow from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fastimpute.imputers.methods import make_imputer

if TYPE_CHECKING:
    import pandas as pd

    from fastimpute.files.record import Reading
    from fastimpute.imputers.base import Imputer

DEFAULT_SEED = 0
_OWN_FLAGS = {
    "drivers": "--drivers",
    "max_gap": "--max-gap",
    "missing": "--missing",
    "level": "--level",
    "n_jobs": "--jobs",
    "random_state": "--seed",
    "n_imputations": "--imputations",
}
_REMEDIES = {
    "missing=[0]": "--missing 0",
    "missing=[] if": "--keep-zeros if",
    "missing=[]": "--missing none",
    "max_gap=": "--max-gap ",
    "max_gap ": "--max-gap ",
    "drop the index": "pass --axis none",
}


def with_flags(message: str) -> str:
    """An imputer's message, with its remedy spelled as on the command line."""
    for keyword, flag in _REMEDIES.items():
        message = message.replace(keyword, flag)
    return message


@dataclass(frozen=True, kw_only=True)
class Request:
    """Each field is an option of `fastimpute fill`.

    `reading` holds keywords of `read_file`. `arguments` are the command-line words that say the
    same as the other fields; outputs record them.
    """

    method: str | None = None
    drivers: Sequence[str] = ()
    max_gap: int | str | None = None
    level: float | None = None
    seed: int | None = None
    jobs: int | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    imputations: int | None = None
    model: Path | None = None
    details: bool = False
    reading: Mapping[str, Any] = field(default_factory=dict)
    arguments: Sequence[str] = ()

    def imputer(self) -> "Imputer":
        """The stored imputer, or a new one still to be fitted. Bad options are refused here."""
        if self.imputations is not None and self.imputations < 1:
            raise ValueError(f"--imputations must be at least 1, not {self.imputations}.")
        if self.jobs == 0:
            raise ValueError("--jobs must be a number of threads, or -1 for every core.")
        imputer = self._new_imputer() if self.model is None else self._stored_imputer(self.model)
        if self.max_gap is not None:
            imputer.set_params(max_gap=self.max_gap)
        # The reader settles the codes, but only a stored model can judge them in a few new rows.
        if self.model is None or self._keeps_codes():
            imputer.set_params(missing=[])
        return imputer.set_params(n_jobs=self.jobs)

    def _keeps_codes(self) -> bool:
        missing = str(self.reading.get("missing", "")).lower()
        return bool(self.reading.get("keep_zeros")) or "none" in missing

    def for_storing(self, imputer: "Imputer") -> "Imputer":
        """A stored model may be given tables that no reader has checked, on another machine."""
        if self.model is None and not self._keeps_codes():
            imputer.set_params(missing="auto")
        return imputer.set_params(n_jobs=None)

    def _new_imputer(self) -> "Imputer":
        for name in self.options.keys() & _OWN_FLAGS.keys():
            raise ValueError(f"Set {name} with {_OWN_FLAGS[name]}, not with --option.")
        if self.level is not None and not 0 < self.level < 1:
            raise ValueError(f"--level must lie between 0 and 1, like 0.95, not {self.level:g}.")
        if self.seed is not None and self.seed < 0:
            raise ValueError(f"--seed must be 0 or more, not {self.seed}.")
        seed = DEFAULT_SEED if self.seed is None else self.seed
        imputer = make_imputer(self.method or "auto", random_state=seed, **self.options)
        if self.level is not None:
            imputer.set_params(level=self.level)
        if self.imputations is not None:
            if "n_imputations" not in imputer.get_params():
                raise ValueError(
                    f"--imputations needs --method mcmc or missforest; {imputer.method} "
                    "gives one table."
                )
            imputer.set_params(n_imputations=self.imputations)
        return imputer

    def _stored_imputer(self, path: Path) -> "Imputer":
        from fastimpute.imputers.storage import load

        imputer = load(path)
        stored = imputer.get_params()
        conflicts = {
            "--method": self.method and self.method.lower() != imputer.method,
            "--drivers": self.drivers,
            "--level": self.level not in (None, stored["level"]),
            "--seed": self.seed not in (None, stored["random_state"]),
            "--option": self.options,
            "--imputations": self.imputations not in (None, stored.get("n_imputations")),
        }
        for flag in filter(conflicts.get, conflicts):
            raise ValueError(
                f"{flag} was fixed when the {imputer.method} model {path} was fitted. "
                "Leave it out, or fit a new model."
            )
        return imputer

    def driver_names(self, reading: "Reading", imputer: "Imputer") -> list[str]:
        """The drivers named, with or without commas, or else the second file's columns."""
        table = reading.table
        if not self.drivers:
            return [n for n in reading.joined if imputer.uses_labels or table[n].dtype.kind == "f"]
        names = [n for item in self.drivers for n in ([item] if item in table else item.split(","))]
        return [name if name in table else name.strip() for name in names if name.strip()]


def _is_class(column: "pd.Series") -> bool:
    """Not IDs, which seldom repeat, nor remarks and event flags, whose blanks are no gaps."""
    return bool(1 < column.nunique() <= column.count() / 2 and column.count() > len(column) / 2)


def has_axis(reading: "Reading") -> bool:
    return reading.table.index.dtype.kind != "i"  # times and positions are never integers


def columns_for(imputer: "Imputer", reading: "Reading") -> "pd.DataFrame":
    """The columns that the imputer sees. Other text columns pass through untouched."""
    table = reading.table
    numbers = {name for name, dtype in table.dtypes.items() if dtype.kind == "f"}
    if hasattr(imputer, "schema_"):
        wanted = numbers | set(imputer.schema_.columns)
    else:
        drivers = list(imputer.get_params()["drivers"] or ())
        for name in drivers:
            if name not in table:
                from fastimpute.files.wording import listed

                raise ValueError(
                    f"Unknown driver {name!r}. The columns are: {listed(list(table), 30)}."
                )
        wanted = numbers | set(drivers)
        if not has_axis(reading) or (imputer.uses_labels and not imputer.uses_axis):
            wanted |= {name for name in table if name not in wanted and _is_class(table[name])}
    return table if wanted >= set(table) else table[[name for name in table if name in wanted]]
