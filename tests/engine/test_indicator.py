import numpy as np
import pandas as pd
import polars as pl
import pytest
from pandas.testing import assert_frame_equal
from sklearn.impute import SimpleImputer

import fastimpute

TRAIN = pd.DataFrame({"a": [1, np.nan, 3, 8], "b": [1.0, 2, 3, 5], "c": [np.nan, 2, 2, 5]})
LATER = pd.DataFrame({"a": [np.nan, 1], "b": [np.nan, 1], "c": [1, np.nan]}, [5, 2])


@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
@pytest.mark.parametrize("kind", [pd.DataFrame, np.asarray, pl.from_pandas])
def test_indicators_are_those_of_scikit_learn(kind, output):
    ours, theirs = (
        imputer(add_indicator=True).set_output(transform=output).fit(kind(TRAIN))
        for imputer in (fastimpute.MeanImputer, SimpleImputer)
    )
    filled, expected = ours.transform(kind(LATER)), theirs.transform(kind(LATER))
    np.testing.assert_allclose(np.asarray(filled), np.asarray(expected))
    assert ours.get_feature_names_out().tolist() == theirs.get_feature_names_out().tolist()
    assert ours.indicator_.features_.tolist() == theirs.indicator_.features_.tolist()
    assert output == "default" or list(filled.columns) == list(expected.columns)


def test_a_code_is_marked_and_a_saved_model_marks_the_same(tmp_path):
    imputer = fastimpute.LinearImputer(missing=[8], add_indicator=True)
    filled = imputer.fit_transform(TRAIN)
    assert filled["missingindicator_a"].tolist() == [0, 1, 0, 1]
    assert imputer.impute(TRAIN).filled.shape == TRAIN.shape
    imputer.save(tmp_path / "model.fim")
    assert_frame_equal(fastimpute.load(tmp_path / "model.fim").transform(TRAIN), filled)


def test_samples_get_them_as_further_features():
    samples = np.array([TRAIN, TRAIN[::-1]])
    filled = fastimpute.LinearImputer(add_indicator=True).fit_transform(samples)
    np.testing.assert_array_equal(filled[..., 3:], np.isnan(samples[..., [0, 2]]))
