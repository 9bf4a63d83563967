"""Files of earlier releases still open, and fill as they did. See scripts/model-fixtures."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from fastimpute import load
from fastimpute.imputers.storage import FORMAT_VERSION
from fastimpute.kinds.recognition import KINDS
from fastimpute.methods.auto.candidates import CANDIDATES
from tests.stored_models.stored import STORE, fills, name_of, streamed_fills, table_of

pytestmark = pytest.mark.filterwarnings("ignore::fastimpute.engine.notes.FillWarning")
CURRENT = sorted(STORE.glob(f"format{FORMAT_VERSION}/*.npz"))
EARLIER = sorted(set(STORE.glob("*/*.npz")) - set(CURRENT))


def test_every_method_has_a_file_of_this_format(method):
    assert method in {path.stem for path in CURRENT}, "Run scripts/model-fixtures."


def test_every_candidate_and_kind_is_in_some_file():
    models = [load(path) for path in [*CURRENT, *EARLIER] if path.stem.startswith("auto")]
    fitted = [model.model_ for model in models if getattr(model, "model_", None)]
    assert {name for own in fitted for name in own.candidates} >= CANDIDATES.keys()
    assert {kind.name for model in models for kind in model.schema_.kinds} >= KINDS.keys()


def now_and_then(path):
    """The numbers of today's fills and of the stored ones, in SDs of their columns."""
    model, table = load(path), table_of(path)
    spread = table.std(numeric_only=True).replace(0, 1)
    for ending, output in {".csv": fills, ".stream.csv": streamed_fills}.items():
        if path.with_suffix(ending).exists():
            now, then = output(model, table), pd.read_csv(path.with_suffix(ending))
            is_number = now.column.isin(spread.index).to_numpy()
            labelled = ~is_number & then.value.notna().to_numpy()
            assert now.value[labelled].tolist() == then.value[labelled].tolist()
            unit = spread[now.column[is_number]].to_numpy()[:, None]
            yield [part.loc[is_number, then.columns].to_numpy(float) / unit for part in (now, then)]


def distance(one, other):
    return np.sqrt(np.mean((one - other)[:, 0] ** 2))


@pytest.mark.parametrize("path", CURRENT, ids=name_of)
def test_a_stored_model_fills_as_when_it_was_written(path):
    for now, then in now_and_then(path):
        np.testing.assert_allclose(now, then, 0, 1e-4)  # other processors round differently


@pytest.mark.parametrize("path", EARLIER, ids=name_of)
def test_a_migrated_model_fills_nearly_as_its_release_did(path):
    (now, then), *streams = now_and_then(path)
    assert np.median(np.abs(now - then)[:, 0]) < 0.01
    assert distance(now, then) < 0.05
    if then.shape[1] > 1:
        new, old = np.diff(now[:, 1:]), np.diff(then[:, 1:])
        assert 0.85 < np.median(new[old > 0] / old[old > 0]) < 1.2
    # Streams have been mended since. The batch, which saw the later readings too, is their measure.
    for new, old in streams:
        batch = then[-len(old) :]
        assert distance(new, batch) < 1.1 * distance(old, batch) + 0.01


@pytest.mark.parametrize("path", EARLIER, ids=name_of)
def test_a_migrated_model_is_saved_in_this_format(path, tmp_path):
    model, table = load(path), table_of(path)
    model.save(tmp_path / "again.npz")
    assert_frame_equal(fills(load(tmp_path / "again.npz"), table), fills(model, table))


def test_a_migrated_model_keeps_its_options_its_steps_and_its_explanation():
    path = STORE / "format1" / "auto-faults.npz"
    result = (model := load(path)).impute(table_of(path))
    assert model.drivers == ["gate"]
    assert result.faults.sensor.tolist() == ["b", "c", "c"]
    assert result.faults.fault[0] == "step"
    assert "gate" in result.sensors.inputs["a"]
