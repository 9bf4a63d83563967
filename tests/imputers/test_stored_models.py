"""Files of earlier releases still open, and fill as they did. See scripts/model-fixtures."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fastimpute import load
from fastimpute.imputers.storage import FORMAT_VERSION

STORE = Path(__file__).parent.parent / "stored_models"


def test_every_method_has_a_file_of_this_format(method):
    path = STORE / f"format{FORMAT_VERSION}" / f"{method}.npz"
    assert path.exists(), "Run scripts/model-fixtures."


@pytest.mark.parametrize(
    "path", sorted(STORE.glob("*/*.npz")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_stored_model_fills_as_when_it_was_written(path):
    table = pd.read_csv(path.with_name("table.csv"), index_col=0, parse_dates=True)
    expected = pd.read_csv(path.with_suffix(".csv"))
    cells = load(path).impute(table).cells
    # Other processors round differently, so the match is to a share of each column's spread.
    spread = table.std()[cells.column].to_numpy()[:, None]
    np.testing.assert_allclose(cells[expected.columns] / spread, expected / spread, 0, 1e-4)
