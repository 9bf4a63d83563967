import numpy as np
import pandas as pd
import pytest

from fastimpute.tables.opening import open_container

DATES = pd.date_range("2024", periods=12)
RNG = np.random.default_rng(0)
PANEL = pd.DataFrame(
    {
        "sky": RNG.choice(["sun", "rain"], 36),
        "count": RNG.integers(0, 4, 36),
        "name": np.repeat(["a", "b", "c"], 12),
        "date": np.tile(DATES, 3),
        "x": RNG.random(36),
    }
)
APART = PANEL.assign(date=PANEL["date"] + pd.to_timedelta(PANEL.index // 12, "h"))
ONE = PANEL.assign(date=pd.date_range("2024", periods=36))


def groups_of(table, **options):
    sites = open_container(table, {}, **options).sites
    return sites and (sites.groups, sites.axis_name)


@pytest.mark.parametrize(
    "table",
    [
        PANEL,
        PANEL.sort_values("date"),
        PANEL.sample(frac=0.7, random_state=0),
        PANEL.set_index("date"),
        PANEL.set_index("name").reset_index().astype({"name": "category", "date": str}),
        PANEL.set_index(["name", "date"]),
        PANEL.set_index(["date", "name"]),
        PANEL.assign(name=PANEL.index // 12),
        PANEL.assign(date=PANEL.index % 12).set_index(["name", "date"]),
        PANEL.assign(date=PANEL.index % 12 / 2).set_index("date"),
        pd.concat([PANEL, PANEL.iloc[:2]]),
        APART,
    ],
)
def test_sites_are_found(table):
    assert groups_of(table) == (("name",), "date")


def test_a_site_may_take_two_columns_or_be_known_by_its_name():
    assert groups_of(pd.concat([PANEL.assign(pipe="u"), PANEL.assign(pipe="v")]))[0] == (
        "pipe",
        "name",
    )
    assert groups_of(APART.sort_values("date").rename(columns={"name": "Well ID"}))[0] == (
        "Well ID",
    )


@pytest.mark.parametrize(
    "table",
    [
        ONE,
        ONE.sample(frac=1, random_state=0),
        pd.concat([ONE, ONE.iloc[-8:]]),
        ONE.assign(date=ONE["date"].mask(ONE.index == 12, ONE["date"][11])),
        ONE.set_index([ONE["date"].dt.month, "date"]),
        ONE.assign(year=2020 + ONE.index // 12, month=ONE.index % 12 + 1).set_index(
            ["year", "month"]
        ),
        PANEL.drop(columns="date"),
    ],
)
def test_one_series_is_not_cut_into_sites(table):
    assert groups_of(table) is None


def test_groups_may_be_named_or_ruled_out():
    assert groups_of(ONE, groups="sky") == (("sky",), "date")
    assert groups_of(PANEL.drop(columns="date"), groups=["name"]) == (("name",), None)
    assert groups_of(PANEL, groups=[]) is None
    with pytest.raises(ValueError, match="groups='nme' names no column"):
        groups_of(PANEL, groups="nme")


def test_a_few_rows_without_a_site_stand_alone_and_many_are_refused():
    sites = open_container(PANEL.assign(name=PANEL["name"].mask(PANEL.index < 2)), {}).sites
    assert np.bincount(sites.codes).tolist() == [1, 1, 10, 12, 12]
    with pytest.raises(ValueError, match="Row 1 and 32 more name no site"):
        groups_of(PANEL.assign(name=PANEL["name"].mask(PANEL.index % 12 > 0)), groups="name")


def test_sites_are_found_beside_moments_that_give_no_axis():
    unclear = PANEL.assign(date=PANEL["date"].dt.strftime("%d/%m/%Y"))
    seasons = PANEL.assign(date=PANEL["date"].dt.strftime("day %d")).set_index(["name", "date"])
    assert groups_of(unclear) == groups_of(seasons) == (("name",), None)


def test_the_customers_of_a_table_of_sales_are_no_sites():
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2024") + pd.to_timedelta(rng.integers(0, 200, 900), "D")
    buyers = [f"c{k}" for k in rng.integers(0, 300, 900)]
    assert groups_of(pd.DataFrame({"day": days, "buyer": buyers, "sum": rng.random(900)})) is None


def test_an_index_may_name_the_sites_while_a_column_has_the_dates():
    assert groups_of(PANEL.assign(dam="d").set_index(["dam", "name"])) == (("dam", "name"), "date")
