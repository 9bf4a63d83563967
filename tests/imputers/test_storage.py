import datetime as dt
import enum
import json
import pickle
import re
import zipfile
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge

from fastimpute import MCMCImputer, MeanImputer, PLSRegressor, load, samples
from fastimpute.imputers import storage
from fastimpute.imputers.estimators import make_imputer
from fastimpute.imputers.storage import DamagedFileError, ForeignFileError, NewerFormatError
from fastimpute.imputers.storage.archive import arrays_in, checksum, decode, encode


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npz"


@pytest.fixture
def saved(path, gappy):
    make_imputer("missforest", n_estimators=2).fit(gappy).save(path)
    return path


def assert_reloads(imputer, rows, path):
    imputer.save(path)
    loaded = load(path)
    assert type(loaded) is type(imputer)
    before, after = imputer.impute(rows), loaded.impute(rows)
    for part in ("filled", "cells", "sensors"):
        assert_frame_equal(getattr(after, part), getattr(before, part), check_exact=True)
    if imputer.method == "mcmc" and imputer.pipeline_.schema.ordered:  # it refuses to draw a series
        return loaded
    for one, other in zip(before.imputations or (), after.imputations or (), strict=True):
        assert_frame_equal(one, other, check_exact=True)
    return loaded


def rewrite(path, **changes):
    with np.load(path) as file:
        entries = dict(file)
    np.savez(path, **entries | changes)


def test_a_loaded_model_fills_identically(method, gappy, path):
    table = gappy.tz_localize("Asia/Shanghai")
    imputer = make_imputer(method, drivers=["a"], max_gap=pd.Timedelta(days=30), random_state=0)
    loaded = assert_reloads(imputer.fit(table.iloc[:120]), table, path)
    assert loaded.get_params() == imputer.get_params()
    if hasattr(imputer, "stream"):
        row = table.iloc[121].mask(table.columns == "b")
        assert loaded.stream().push(row).equals(imputer.stream().push(row))


@pytest.mark.filterwarnings("ignore:Column 'grade' is categorical")
@pytest.mark.parametrize("method", ["auto", "missforest", "mcmc"])
def test_labels_and_a_random_generator_survive(method, path):
    table = samples.outburst(gaps=True)
    table["grade"] = pd.cut(table.gas_content, 3).mask(table.index % 9 == 0)
    table["gassy"] = table.gas_pressure > 1
    imputer = make_imputer(method, random_state=np.random.default_rng(0)).fit(table)
    assert_reloads(imputer, table, path)


DAYS = pd.date_range("2021-10-30", periods=5)
HEADERS = {
    "chinese": list("水位温度雨"),
    "floats": [0.1, 1e300, -2.5, np.inf, 4.0],
    "numpy": pd.Index([np.int8(1), np.float32(0.1), np.str_("s"), np.True_ + 4, 2**70], object),
    "levels": pd.MultiIndex.from_product([["dam"], range(5)]),
    "nanoseconds": DAYS.as_unit("ns") + pd.Timedelta(1),
    "zone": DAYS.tz_localize("Europe/Zurich"),
    "offset": DAYS.tz_localize(dt.timezone(dt.timedelta(hours=5.75))),
    "periods": DAYS.to_period(),
    "durations": DAYS - DAYS[0],
    "intervals": pd.interval_range(0.0, 5.0),
    "categories": pd.CategoricalIndex(list("vwxyz")),
    "python": [dt.date(2020, 1, 5), dt.time(6), dt.datetime(2020, 1, 6), dt.timedelta(1), "a"],
    "others": [b"a", Decimal("1.10"), UUID(int=5), frozenset([1]), ("a", 1)],
}


@pytest.mark.parametrize("header", HEADERS)
def test_column_labels_keep_their_type(header, gappy, path):
    table = gappy.set_axis(HEADERS[header], axis=1)
    imputer = MeanImputer().fit(table)
    imputer.save(path)
    loaded = load(path)
    for new, old in zip(loaded.pipeline_.schema.columns, table.columns, strict=True):
        assert (type(new), new, str(new)) == (type(old), old, str(old))
    assert_frame_equal(loaded.transform(table), imputer.transform(table))


def test_options_and_the_output_setting_survive(gappy, path):
    imputer = MCMCImputer(
        drivers=gappy.columns[:2], missing=np.array([7.0]), limits={"a": (-9, None)}
    )
    imputer.set_output(transform="pandas").fit(gappy).save(path)
    loaded = load(path)
    assert (list(loaded.drivers), loaded.limits) == (["a", "b"], {"a": (-9, None)})
    assert isinstance(loaded.transform(gappy.to_numpy()), pd.DataFrame)


def test_a_review_of_faults_survives(gappy, path):
    start, end = gappy.index[[5, 9]]
    review = pd.DataFrame({"sensor": "a", "start": [start, None], "end": end, "action": "reject"})
    loaded = assert_reloads(MeanImputer(review=review).fit(gappy), gappy, path)
    assert_frame_equal(loaded.review, review)


def test_many_small_arrays_share_one_entry_and_keep_their_types():
    arrays = [
        np.full((k % 3, 2), k % 2, kind) for k, kind in enumerate(["f4", "?", "i8", "U3"] * 9)
    ]
    arrays += [np.ones((2, 3), order="F"), np.array([1], "M8[s]")]
    tree, data = encode(arrays)
    for new, old in zip(decode(tree, arrays_in(data)), arrays, strict=True):
        np.testing.assert_array_equal(new, old, strict=True)
        assert (new.flags.aligned, new.flags.writeable) == (True, True)
        assert np.isfortran(new) == np.isfortran(old)


def test_one_of_our_regressors_survives_as_a_core(gappy, path):
    imputer = make_imputer("correlation", core=PLSRegressor(2), random_state=0).fit(gappy)
    assert assert_reloads(imputer, gappy, path).core.n_components == 2


def test_a_model_with_nothing_to_learn_survives(method, path):
    table = pd.DataFrame({"a": [1.0, None, 1.0, 1.0]})
    assert_reloads(make_imputer(method).fit(table), table, path)


def test_the_file_has_its_given_name_and_no_pickle(gappy, tmp_path):
    MeanImputer().fit(gappy).save(tmp_path / "dam.model")
    assert [file.name for file in tmp_path.iterdir()] == ["dam.model"]
    with np.load(tmp_path / "dam.model", allow_pickle=False) as file:
        assert not any(array.dtype.hasobject for array in file.values())
        assert list(file) == ["fastimpute_format_version", "manifest", "checksum", "data"]


def test_what_cannot_be_stored_is_refused_and_the_old_file_survives(gappy, saved):
    before = saved.read_bytes()
    with pytest.raises(ValueError, match=r"options\.core, of class Ridge.*runs no code"):
        make_imputer("correlation", core=Ridge()).fit(gappy).save(saved)
    header = list(enum.Enum("Sensor", "a b c d e"))
    with pytest.raises(ValueError, match="columns, of class Sensor"):
        MeanImputer().fit(gappy.set_axis(header, axis=1)).save(saved)
    with pytest.raises(ValueError, match="of class Mine"):
        type("Mine", (MeanImputer,), {})().fit(gappy).save(saved)
    with pytest.raises(NotFittedError):
        MeanImputer().save(saved)
    assert saved.read_bytes() == before


def test_a_write_that_fails_midway_spares_the_old_file(gappy, saved, monkeypatch):
    def fill_the_disk(file, **entries):
        file.write(b"PK")
        raise OSError("No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        MeanImputer().fit(gappy).save(saved)
    assert (list(saved.parent.iterdir()), saved.read_bytes()) == ([saved], before)


@pytest.mark.parametrize("size", [0, 3, 40, 1000, -30, -1])
def test_a_truncated_file_says_so(saved, size):
    saved.write_bytes(saved.read_bytes()[:size])
    with pytest.raises(DamagedFileError, match="truncated"):
        load(saved)


def test_a_foreign_file_says_so(path, gappy):
    np.savez(path, weights=np.ones(3))
    archive = path.read_bytes()
    for content in (archive, archive[:100], b"date,a\n", pickle.dumps(MeanImputer().fit(gappy))):
        path.write_bytes(content)
        with pytest.raises(ForeignFileError, match="not a fastimpute model"):
            load(path)


def test_a_newer_format_says_so(saved):
    rewrite(saved, fastimpute_format_version=storage.FORMAT_VERSION + 1, manifest="anything")
    with pytest.raises(NewerFormatError, match=r"newer format.*Upgrade"):
        load(saved)


def test_a_changed_byte_is_refused_or_harmless(saved, gappy):
    content, filled = saved.read_bytes(), load(saved).transform(gappy)
    refused = 0
    for place in np.random.default_rng(0).integers(len(content), size=60):
        saved.write_bytes(content[:place] + bytes([content[place] ^ 0x41]) + content[place + 1 :])
        try:
            assert_frame_equal(load(saved).transform(gappy), filled, check_exact=True)
        except storage.ModelFileError:
            refused += 1
    assert refused > 40


def test_edited_data_fail_the_checksum(saved):
    with np.load(saved) as file:
        data = file["data"]
    for edited in (data + 1, data[:-1], data.view(np.int8), np.array([{}])):
        rewrite(saved, data=edited)
        with pytest.raises(DamagedFileError, match="damaged"):
            load(saved)


def edit_manifest(path, edit):
    with np.load(path) as file:
        contents, data = json.loads(file["manifest"].tobytes()), file["data"]
    edit(contents)
    manifest = np.frombuffer(json.dumps(contents).encode(), np.uint8)
    rewrite(path, manifest=manifest, checksum=checksum([manifest, data]))


LATER = {
    "the method 'collections:Counter'": lambda model: model["method"].update(
        name="collections:Counter"
    ),
    "version 2 of a part": lambda model: model["pipeline"].update({"@version": 2}),
    "the step 'smoothing'": lambda model: model["pipeline"]["steps"].update(smoothing={}),
    "the option 'depth'": lambda model: model["method"]["options"].update(depth=3),
    "the field 'more'": lambda model: model["pipeline"]["schema"].update(more=3),
    "the type 'Fraction'": lambda model: model["method"]["options"].update(
        drivers=["Fraction", 1, 2]
    ),
}


@pytest.mark.parametrize("novelty", LATER)
def test_what_a_later_release_added_is_named_and_not_called_damage(saved, novelty):
    edit_manifest(saved, lambda contents: LATER[novelty](contents["model"]))
    with pytest.raises(NewerFormatError, match=f"{novelty}.*Upgrade"):
        load(saved)


def test_an_unknown_value_of_an_option_is_damage_only_if_no_later_release_wrote_it(saved):
    edit_manifest(
        saved, lambda contents: contents["model"]["method"]["options"].update(max_features="few")
    )
    with pytest.raises(DamagedFileError, match="max_features"):
        load(saved)
    edit_manifest(saved, lambda contents: contents.update(written_by="12.0.1"))
    with pytest.raises(NewerFormatError, match=r"later release 12\.0\.1.*max_features"):
        load(saved)


def test_a_file_names_none_of_our_classes(method, gappy, path):
    make_imputer(method).fit(gappy).save(path)
    with np.load(path) as file:
        assert not re.search(
            r"fastimpute|Imputer|Schema|Model|Fit|Filler", file["manifest"].tobytes().decode()
        )


def test_a_file_that_unpacks_to_far_more_is_refused_unread(saved):
    with zipfile.ZipFile(saved, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("array_999.npy", bytes(70 * 2**20))
    with pytest.raises(DamagedFileError, match="would unpack to 73 MB"):
        load(saved)
