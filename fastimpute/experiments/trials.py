"""Hide, fill and score: the part of a comparison that runs on a worker."""

import contextlib
import math
import warnings
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from fastimpute.experiments.contenders import Contender
from fastimpute.experiments.gaps import Gaps
from fastimpute.experiments.masks import Masks
from fastimpute.experiments.metrics import SCORES, Scorer
from fastimpute.experiments.subject import Subject

COLUMNS = (*SCORES, "seconds")
_WARM_UP_CELLS, _WARM_UP_ROWS = 2000, 40
_ERROR_CHARACTERS = 300
_warmed: set[str] = set()


class Case(NamedTuple):
    """One kind of mask. `number` and `table` count among the comparison's cases and tables."""

    number: int
    table: int
    gaps: Gaps
    rate: float
    seed: int


class Row(NamedTuple):
    """The outcome of one run: the values of `COLUMNS`, and the error if the method raised.

    It is not `final` if the machine was at fault, so that a resumed comparison tries again.
    """

    case: int
    run: int
    method: int
    values: list[float]
    error: str = ""
    final: bool = True


def warm_up(contender: Contender, subject: Subject) -> None:
    """Load the kernels of one of our own methods, so that no run's time includes that."""
    built_in = type(contender.imputer).__module__.startswith("fastimpute.")
    if not built_in or contender.token in _warmed:
        return
    _warmed.add(contender.token)
    small = subject.head(max(_WARM_UP_ROWS, _WARM_UP_CELLS // subject.values.shape[1]))
    hidden = np.zeros(small.values.shape, bool)
    hidden[2::7, subject.sensors[0]] = True
    with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
        contender.fill(small, hidden, 0)


def run_trials(
    subject: Subject, contenders: list[Contender], case: Case, trials: Iterable[tuple[int, int]]
) -> Iterator[Row]:
    """Carry out (run, method) pairs. Those of one run share its mask, so keep them together."""
    masks, drawn = Masks(subject, case.gaps, case.rate, case.seed), None
    for run, method in trials:
        if run != drawn:
            (hidden, seed), drawn = masks.draw(run), run
            score = Scorer(subject, hidden)
        warm_up(contenders[method], subject)
        try:
            # A warning would come once a run, and the caller's filters must not change a score.
            with warnings.catch_warnings(action="ignore"):
                tables, seconds = contenders[method].fill(subject, hidden, seed)
                scores = score(*(table[score.cells] for table in tables))
        except (Exception, SystemExit) as error:
            text = " ".join(f"{type(error).__name__}: {error}".split())[:_ERROR_CHARACTERS]
            scores = score(np.full(len(score.cells[0]), np.nan))
            final = not isinstance(error, MemoryError | OSError | ImportError)
            yield Row(case.number, run, method, [*scores, math.nan], text, final)
        else:
            yield Row(case.number, run, method, [*scores, seconds])
