"""Filling later rows of several sites, known or new."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fastimpute.engine.result import Imputation
from fastimpute.imputers.sites.explanation import Filled
from fastimpute.imputers.sites.fitting import fitted_parts
from fastimpute.imputers.sites.layout import wide_tables
from fastimpute.imputers.sites.merging import put_together
from fastimpute.imputers.sites.parts import Part, SharedPart
from fastimpute.imputers.sites.run import Run, start_run
from fastimpute.imputers.sites.state import SharedModel
from fastimpute.kernels.policy import Ints
from fastimpute.tables.containers import Container
from fastimpute.tables.intake import take_in
from fastimpute.tables.sites import Sites, sites_of_samples
from fastimpute.tables.stack import Stack
from fastimpute.tables.stacking import stacked

if TYPE_CHECKING:
    from fastimpute.imputers.base import Imputer


def names_at_fit(imputer: Imputer) -> tuple[Any, Any]:
    """The `axis` and `groups` that find in a later table what was found at `fit`."""
    model = imputer.sites_
    if model is None:
        schema = imputer.schema_
        axis = imputer.axis if imputer.axis is not None or schema.axis_kind == "time" else False
        return axis, imputer.groups if schema.ordered else []
    if model.groups and None not in model.groups and not model.anonymous:
        return model.axis if model.aligned else False, model.groups
    return imputer.axis, True if None in model.groups else imputer.groups


def _after_tails(stack: Stack, rows: Ints, known: Ints, shared: SharedModel) -> tuple[Stack, Ints]:
    """With the rows of the fit that lie before each known site's first row put ahead of it."""
    distinct = pd.Index(np.where(known >= 0, known, -1 - np.arange(len(known))))
    series = distinct.get_indexer(shared.tail_sites)
    leads = np.flatnonzero((series >= 0) & (shared.tail_at < stack.at[stack.starts[:-1]][series]))
    series = np.append(series[leads], stack.series)
    order = np.argsort(series, kind="stable")
    values = np.vstack([shared.tail[leads], stack.values])[order]
    at = np.append(shared.tail_at[leads], stack.at)[order]
    starts = np.searchsorted(series[order], np.arange(len(stack.starts)))
    return Stack(values, at, starts), np.append(np.full(len(leads), -1), rows)[order]


def _fill_short_sites(run: Run, sites: Ints, known: Ints, shared: SharedModel) -> Filled:
    run.screen_short(sites, shared)
    stack, rows = _after_tails(*run.short_sites(sites), known[sites], shared)
    part = SharedPart(run.table, stack, rows, run.model.used, shared.roles)
    return Filled(part, run.imputer_for(part, shared.imputer).impute(part))


def impute_sites(imputer: Imputer, container: Container, places: Ints | None) -> Imputation:
    """Fill a table of sites, whose columns are the fit's at `places`."""
    schema, model, sites = imputer.schema_, imputer.sites_, container.sites
    if sites is None and model is not None and model.anonymous and not container.named:
        sites = sites_of_samples(1, len(container.values))
    if sites is None:
        raise ValueError(
            "The model was fitted on a table of several sites, but this one names none. Give it "
            "the same dimensions, or the same columns and index."
        )
    if model is None:
        return _impute_unknown_sites(imputer, container, sites)
    intake = take_in(container, imputer.missing, False, history=schema.history, places=places)
    table = stacked(intake, sites)
    table.intake.axis = schema.checked_axis(table.intake.axis)
    run, known, filled = Run(imputer, schema, imputer.flags_, model, table), model.known(sites), []
    places, is_left = np.full(len(model.keys), -1), np.ones(len(known), bool)
    places[known[known >= 0]] = np.flatnonzero(known >= 0)
    for wide in model.wide:
        if (own := places[wide.sites]).max() >= 0:
            part: Part = run.wide_part(own, [model.keys[k] for k in wide.sites])
            filled.append(Filled(part, run.imputer_for(part, wide.imputer).impute(part)))
            is_left[own[own >= 0]] = False
    if (shared := model.shared) is not None:
        short = np.flatnonzero(is_left & ((known >= 0) | (table.lengths <= shared.longest)))
        if len(short):
            filled.append(_fill_short_sites(run, short, known, shared))
            is_left[short] = False
    filled += _fill_new_sites(run, is_left) if is_left.any() else []
    return put_together(run, filled, known)


def _impute_unknown_sites(imputer: Imputer, container: Container, sites: Sites) -> Imputation:
    """For an imputer that was fitted on one site. It fills each sample of an array alone.

    Sites with names are not the one that it knows, so they are learnt from their own rows.
    """
    if not sites.anonymous:
        run, filled = fitted_parts(imputer, container, sites, fill=True)
        run.table.intake.notes.append("The model is of one site, so these sites are learnt afresh.")
        return put_together(run, filled)
    run, filled = start_run(imputer, container, sites), []
    run.model.used, own = np.arange(len(container.columns)), copy.copy(imputer)
    own.max_gap = None
    for site in np.arange(len(sites.keys))[:, None]:
        part = run.wide_part(site)
        part.columns = container.columns
        filled.append(Filled(part, own.impute(part)))
    return put_together(run, filled)


def _fill_new_sites(run: Run, is_new: np.ndarray) -> Iterator[Filled]:
    """No model knows these sites, so each learns from its rows here and the sites beside it."""
    everyone, imputer = np.arange(len(is_new)), run.imputer
    for sites in wide_tables(run.table, everyone, len(run.model.used), imputer.needs_order):
        if is_new[sites].any():
            part = run.wide_part(sites, wanted=is_new[sites])
            yield Filled(part, run.imputer_for(part).fit_impute(part))
