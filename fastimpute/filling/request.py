"""What the user asks of a fill, and the imputer that follows from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fastimpute.messages import Option
from fastimpute.methods import make_method

if TYPE_CHECKING:
    from fastimpute.engine.filler import Filler

DEFAULT_SEED = 0
# Keywords of every imputer, each of which has a command-line flag.
_SHARED = (
    "drivers max_gap missing level n_jobs random_state n_imputations edges faults review ordered "
    "groups axis instruments"
)
_FREE_AFTER_FIT = ("max_gap", "edges", "faults", "review")


@dataclass(frozen=True, kw_only=True)
class Request:
    """Each field is an option of `fastimpute fill`.

    `settings` holds keywords of the imputer with a command-line flag, `options` those given
    with --option, and `reading` keywords of `read_file`. `arguments` are the command-line words
    that say the same as the other fields; outputs record them.
    """

    method: str | None = None
    drivers: Sequence[str] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    jobs: int | None = None
    model: Path | None = None
    review: Path | None = None
    details: bool = False
    output_layout: str | None = None
    totals: str | None = None
    since: str | None = None
    reading: Mapping[str, Any] = field(default_factory=dict)
    arguments: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.settings.get("n_imputations", 1) < 1:
            raise ValueError("--imputations must be at least 1.")
        if self.settings.get("random_state", 0) < 0:
            raise ValueError("--seed must be 0 or more.")
        if not 0 < self.settings.get("level", 0.5) < 1:
            raise ValueError("--level must lie between 0 and 1, like 0.95.")
        if self.jobs == 0:
            raise ValueError("--jobs must be a number of threads, or -1 for every core.")
        if self.output_layout not in (None, "wide", "long"):
            raise ValueError(f"--output-layout takes wide or long, not {self.output_layout!r}.")
        for name in self.options.keys() & {*_SHARED.split(), *self.settings}:
            raise ValueError(f"Set {name} with {Option(name).flag}, not with --option.")

    @property
    def other_inputs(self) -> list[Path]:
        """The files that are read beside the table itself."""
        sheet = self.settings.get("instruments")
        given = [*self.reading.get("join", ()), self.model, self.review, sheet]
        return [Path(path) for path in given if path]

    def filler(self) -> "Filler":
        """The stored imputer, or a new one still to be fitted. Bad options are refused here."""
        filler = self._new_filler() if self.model is None else self._stored_filler(self.model)
        if self.reading.get("keep_zeros") or "none" in self.reading.get("missing", ()):
            filler.set_options(missing=[])
        if self.review is not None:
            from fastimpute.files.reading import read_review

            filler.set_options(review=read_review(self.review))
        return filler.set_options(n_jobs=self.jobs)

    def _new_filler(self) -> "Filler":
        from fastimpute.engine.filler import Filler

        method = make_method(self.method or "auto", random_state=DEFAULT_SEED, **self.options)
        for name in self.settings.keys() - method.options().keys():
            others = "auto, mcmc or missforest" if name == "n_imputations" else "auto"
            raise ValueError(f"{Option(name).flag} needs --method {others}, not {method.name}.")
        return Filler(method).set_options(**self.settings)

    def _stored_filler(self, path: Path) -> "Filler":
        from fastimpute.imputers.storage import load

        filler = load(path)
        stored = filler.method.options()
        free = self.settings.keys() & _FREE_AFTER_FIT
        conflicts = {
            "method": self.method and self.method.lower() != filler.method.name,
            "drivers": self.drivers,
            "option": self.options,
        } | {name: self.settings[name] != stored.get(name) for name in self.settings.keys() - free}
        for name in filter(conflicts.get, conflicts):
            raise ValueError(
                f"{Option(name).flag} was fixed when the {filler.method.name} model {path} was "
                "fitted. Leave it out, or fit a new model."
            )
        return filler.set_options(**{name: self.settings[name] for name in free})
