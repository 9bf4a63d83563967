"""Files of earlier releases still open, and fill as they did. See scripts/model-fixtures."""

import subprocess
import sys
import typing

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from fastimpute import load
from fastimpute.engine.pipeline import SENSOR_STEPS, TABLE_STEPS
from fastimpute.imputers import storage
from fastimpute.imputers.storage import auto_parts, engine_parts, forms
from fastimpute.kinds.recognition import KINDS
from fastimpute.methods.auto.candidates import CANDIDATES
from tests.stored_models.stored import STORE, fills, name_of, streamed_fills, table_of

pytestmark = pytest.mark.filterwarnings("ignore::fastimpute.engine.notes.FillWarning")
FILES = sorted(STORE.glob("*/*.npz"))
FORMAT_1 = sorted(STORE.glob("format1/*.npz"))
SINCE_FORMAT_2 = [path for path in FILES if path not in FORMAT_1]
# Where a method had only one of an angle's two parts, a stream dropped it and a batch did not.
MENDED = {("format2-correlation-kinds.stream.csv", "wind direction")}
# A floor held for the fill, but not for its lower bound.
MENDED |= {
    (f"format2-{name}-kinds{ending}", "turbidity")
    for name in ("auto", "correlation")
    for ending in (".csv", ".stream.csv")
}


def records_in(form):
    """Every record that a description holds, some of them more than once."""
    if isinstance(form, forms.Record):
        yield form
    inside = [*getattr(form, "fields", {}).values(), *getattr(form, "parts", {}).values()]
    for part in [*inside, form.item] if hasattr(form, "item") else inside:
        yield from records_in(part)


RECORDS = {record.path: record for record in records_in(engine_parts.FILLER)}


@pytest.mark.parametrize("path", RECORDS)
def test_a_description_has_every_field_of_its_class(path):
    record = RECORDS[path]
    hints = typing.get_type_hints(record.kind)
    fields = [name for name in hints if typing.get_origin(hints[name]) is not typing.ClassVar]
    assert sorted(record.attributes().values()) == sorted(fields)


def test_every_step_kind_and_candidate_is_described():
    steps = {step for step in (*TABLE_STEPS, *SENSOR_STEPS) if step.__dataclass_fields__}
    assert steps <= {record.kind for record in RECORDS.values()}
    for classes, parts in ((KINDS, engine_parts.KINDS), (CANDIDATES, auto_parts.CANDIDATES)):
        assert {name: parts[name].kind for name in classes} == classes


def test_every_described_record_is_in_some_file(monkeypatch):
    """So a change to any stored name, shape or meaning fails the tests below, unless the record
    has a new version that upgrades the old."""
    unseen, read = set(RECORDS), forms.Record.read

    def noting(record, plain):
        if plain is not None:
            unseen.discard(record.path)
        return read(record, plain)

    monkeypatch.setattr(forms.Record, "read", noting)
    for path in FILES:
        storage.load(path)
    assert not unseen, "Add a case to scripts/model-fixtures, and run it."


def now_and_then(path):
    """The numbers of today's fills and of the stored ones, in SDs of their columns."""
    model, table = load(path), table_of(path)
    spread = table.std(numeric_only=True).replace(0, 1)
    for ending, output in {".csv": fills, ".stream.csv": streamed_fills}.items():
        if path.with_suffix(ending).exists():
            now, then = output(model, table), pd.read_csv(path.with_suffix(ending))
            is_number = now.column.isin(spread.index).to_numpy()
            labelled = ~is_number & then.value.notna().to_numpy()
            mended = [column for file, column in MENDED if file == name_of(path) + ending]
            is_number = is_number & ~now.column.isin(mended).to_numpy()
            assert now.value[labelled].tolist() == then.value[labelled].tolist()
            unit = spread[now.column[is_number]].to_numpy()[:, None]
            yield [part.loc[is_number, then.columns].to_numpy(float) / unit for part in (now, then)]


def distance(one, other):
    return np.sqrt(np.mean((one - other)[:, 0] ** 2))


@pytest.mark.parametrize("path", SINCE_FORMAT_2, ids=name_of)
def test_a_stored_model_fills_as_when_it_was_written(path):
    for now, then in now_and_then(path):
        np.testing.assert_allclose(now, then, 0, 1e-4)  # other processors round differently


@pytest.mark.parametrize("path", FORMAT_1, ids=name_of)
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


@pytest.mark.parametrize("path", FILES, ids=name_of)
def test_a_stored_model_is_saved_again_in_this_format(path, tmp_path):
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


@pytest.mark.parametrize("method", ["auto", "linear"])
def test_a_shared_counter_of_format_2_counts_across_a_reset(method):
    path = STORE / "format2" / f"{method}-short-site-kinds.npz"
    table = table_of(path)
    rows = np.flatnonzero(table.site == "well 3")
    meter = 1000 + 7.0 * np.arange(len(rows))
    meter[10:] -= meter[9]
    meter[8:13] = np.nan
    table.iloc[rows, table.columns.get_loc("meter")] = meter
    rises = load(path).transform(table).meter.iloc[rows].diff().dropna()
    assert (rises < 0).sum() == 1
    assert rises[rises >= 0].between(6, 8).all()


def test_a_filler_is_loaded_and_saved_without_scikit_learn(tmp_path):
    script = (
        "import sys; from fastimpute.imputers import storage;"
        "storage.save(storage.load(sys.argv[1]), sys.argv[2]);"
        "sys.exit('sklearn' in sys.modules)"
    )
    files = STORE / "format1" / "auto.npz", tmp_path / "again.npz"
    subprocess.run([sys.executable, "-c", script, *files], check=True)
