"""Fitting a table of several sites, part by part."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fastimpute.engine import notes
from fastimpute.imputers.sites.explanation import Filled, fault_table
from fastimpute.imputers.sites.kinds import check_counter, inferred_roles
from fastimpute.imputers.sites.layout import SHORT, layout_of
from fastimpute.imputers.sites.merging import put_together
from fastimpute.imputers.sites.parts import Part, SharedPart
from fastimpute.imputers.sites.run import Run, start_run
from fastimpute.imputers.sites.state import SharedModel, WideModel
from fastimpute.kernels.policy import Ints
from fastimpute.kinds.counter import Counter
from fastimpute.kinds.recognition import declared_kinds
from fastimpute.tables.containers import Container
from fastimpute.tables.sites import Sites

if TYPE_CHECKING:
    from fastimpute.imputers.base import Imputer

_TAIL_ROWS = 24


def _shared_part(run: Run, sites: Ints, detect: bool) -> tuple[SharedPart, SharedModel]:
    imputer, used, (stack, rows) = run.imputer, run.model.used, run.short_sites(sites)
    names, given = [run.schema.columns[j] for j in used], [run.schema.roles[j] for j in used]
    inferred = inferred_roles(stack, names, given, imputer.kinds) if detect else None
    roles = inferred if inferred and imputer.infers else given
    longest = max(SHORT, 2 * int(run.table.lengths[sites].max()))
    is_tail = np.arange(len(rows)) >= stack.starts[stack.series + 1] - _TAIL_ROWS
    tail = np.flatnonzero(is_tail & (not run.model.anonymous) & (run.schema.axis_kind != "rows"))
    ending = stack.values[tail], stack.at[tail], sites[stack.series[tail]]
    shared = SharedModel(None, longest, roles, None, *ending)
    run.screen_short(sites, shared, inferred)
    stack = run.short_sites(sites)[0]
    for j in np.flatnonzero(np.array(given) == Counter.name).tolist():
        check_counter(stack, j, names[j], run.table, rows)
    part = SharedPart(run.table, stack, rows, used, roles)
    shared.imputer, shared.tail = run.imputer_for(part), stack.values[tail]
    return part, shared


def _new_parts(run: Run, detect: bool) -> Iterator[tuple[Part, Imputer]]:
    """Each part with an imputer yet to be fitted, which is entered in the model."""
    model = run.model
    wide, short = layout_of(run.table, len(model.used), run.imputer.needs_order)
    for sites in wide:
        part: Part = run.wide_part(sites)
        model.wide.append(WideModel(sites, run.imputer_for(part)))
        yield part, model.wide[-1].imputer
    if len(short):
        part, model.shared = _shared_part(run, short, detect)
        yield part, model.shared.imputer


def fitted_parts(
    imputer: Imputer, container: Container, sites: Sites, fill: bool
) -> tuple[Run, list[Filled]]:
    run, filled = start_run(imputer, container, sites), []
    for part, own in _new_parts(run, detect=imputer.infers or imputer.faults == "replace"):
        if fill:
            filled.append(Filled(part, own.fit_impute(part)))
        else:
            own.fit(part)
        own.review = None  # it is handed on afresh at each fill
        if isinstance(part, SharedPart):  # the kinds that were inferred for it may yet be lifted
            named = declared_kinds(imputer.kinds, run.schema.columns)
            own.schema_.is_declared = np.isin(part.used, list(named))
    return run, filled


def fit_sites(imputer: Imputer, container: Container, sites: Sites, fill: bool) -> Any:
    """Fit the imputer, and return the result if it is to `fill`."""
    run, filled = fitted_parts(imputer, container, sites, fill)
    imputer._keep(run.schema, run.flags, None, container)
    imputer.sites_, imputer._fitted = run.model, True
    if fill:
        return put_together(run, filled)
    notes.warn_of([*run.table.intake.notes, *notes.on_faults(run.faults, run.schema, False)])


def check_sites(imputer: Imputer, container: Container, sites: Sites) -> pd.DataFrame:
    run = start_run(imputer, container, sites)
    listed = [(part, own.check(part)) for part, own in _new_parts(run, detect=True)]
    return fault_table(run.table, run.faults, listed, replaced=False)
