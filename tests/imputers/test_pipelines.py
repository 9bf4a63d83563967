"""Imputers inside scikit-learn, and with other frames than pandas'."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from fastimpute import AutoImputer, LinearImputer, MeanImputer, PLSImputer, impute
from fastimpute.imputers.estimators import make_imputer


def test_a_pipeline_fits_and_predicts(method, panel, gappy):
    pipeline = make_pipeline(make_imputer(method, random_state=0), Ridge())
    pipeline.fit(gappy.iloc[:120, :4], panel.e.iloc[:120])
    assert pipeline.score(gappy.iloc[120:, :4], panel.e.iloc[120:]) > (
        0.2 if method == "mean" else 0.6
    )


def test_a_grid_search_picks_between_imputers(panel, gappy):
    pipeline = make_pipeline(MeanImputer(), Ridge())
    grid = {"meanimputer": [MeanImputer(), AutoImputer(random_state=0)]}
    search = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(gappy.iloc[:, :4], panel.e)
    assert isinstance(search.best_estimator_[0], AutoImputer)


@pytest.mark.parametrize("output", ["pandas", "polars"])
@pytest.mark.parametrize("source", [lambda table: table, pl.from_pandas], ids=["pandas", "polars"])
def test_a_column_transformer_sets_its_output(gappy, output, source):
    parts = [("line", LinearImputer(), ["e"]), ("pls", PLSImputer(), ["a", "b", "c"])]
    filled = ColumnTransformer(parts).set_output(transform=output).fit_transform(source(gappy))
    assert type(filled).__module__.startswith(output)
    assert list(filled.columns) == ["line__e", "pls__a", "pls__b", "pls__c"]
    assert_allclose(filled["line__e"], gappy.e.interpolate(limit_direction="both"))


def test_set_output_names_the_columns_of_an_array(method, gappy):
    imputer = make_imputer(method).set_output(transform="pandas")
    assert list(imputer.fit_transform(gappy.to_numpy()).columns) == ["x0", "x1", "x2", "x3", "x4"]


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_foreign_frames_come_back_as_they_went_in(method, gappy, convert):
    """With no index, their one date column is the axis."""
    irregular = gappy.drop(gappy.index[10:40:3])
    frame = convert(irregular.rename_axis("time").reset_index())
    result = impute(frame, method, random_state=0)
    for part in (result.filled, result.source):
        assert (type(part), part.shape) == (type(frame), frame.shape)
    assert result.filled.schema == frame.schema or convert is not pl.from_pandas
    expected = impute(irregular, method, random_state=0).filled
    assert_allclose(result.filled.to_pandas().set_index("time"), expected)


def test_polars_nulls_and_nans_are_both_gaps():
    frame = pl.DataFrame({"x": [0.0, None, np.nan, 3.0], "name": ["p", None, "q", "r"]})
    filled = impute(frame, "linear").filled
    assert filled["x"].to_list() == pytest.approx([0, 1, 2, 3])
    assert filled["name"].equals(frame["name"])


def test_a_series_and_a_vector_keep_their_form():
    series = pd.Series([1.0, None, 3.0], name="head")
    assert impute(series, "linear").source.to_dict() == {0: "observed", 1: "linear", 2: "observed"}
    assert impute(series, "linear").filled.name == "head"
    assert impute(series.to_numpy(), "linear").filled.shape == (3,)
