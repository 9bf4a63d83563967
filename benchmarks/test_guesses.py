"""The share of a default fill that goes on guesses and faults."""

import cProfile
import pstats

import pytest

from fastimpute import impute, samples
from fastimpute.engine.constraints import Limiting, OrdersAndSums
from fastimpute.engine.encoding import ColumnKinds
from fastimpute.engine.screening import Faults, Screening
from fastimpute.kinds.recognition import plain_roles

# Kinds are recognised in the fit of Faults.
GUESSING = (
    plain_roles,
    Screening.fit,
    Faults.fit,
    ColumnKinds.fit,
    OrdersAndSums.fit,
    Limiting.fit,
)
TABLES = {
    "dam, 100 days": lambda: samples.dam(days=400, gaps=True).iloc[:100],
    "dam, 2,400 days": lambda: samples.dam(days=2400, sensors=20, gaps=True),
    "weather station": lambda: samples.station(gaps=True),
}


@pytest.mark.filterwarnings("ignore::fastimpute.engine.notes.FillWarning")
@pytest.mark.parametrize("name", TABLES)
def test_share_of_a_fill(figure, name):
    table = TABLES[name]()
    impute(table, n_jobs=1)
    with cProfile.Profile() as profile:
        for _ in range(5):
            impute(table, n_jobs=1)
    stats = pstats.Stats(profile)
    seconds = sum(stats.stats[cProfile.label(step.__code__)][3] for step in GUESSING)
    share = f"{seconds / stats.total_tt:.0%}"
    figure(f"Guesses and faults in a generated {name}: share of auto", share, "at most 20%")
