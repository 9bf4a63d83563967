"""The fills of the parts, put together as one result."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pandas as pd

from fastimpute.faults.detector import Fault, learn_detector
from fastimpute.imputers import notes
from fastimpute.imputers.review import FOLLOWED, LISTED, REPLACED, SET_ASIDE
from fastimpute.imputers.schema import Schema
from fastimpute.imputers.sites import constraints, screening
from fastimpute.imputers.sites.kinds import inferred_roles
from fastimpute.imputers.sites.parts import Part, SharedPart
from fastimpute.imputers.sites.state import SiteModel
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.kinds.recognition import KINDS, Kinds, statistic_of
from fastimpute.messages import Message, Option, some_of
from fastimpute.tables.fills import FALLBACK, PLAIN_SOURCES, UNFILLED, Fills
from fastimpute.tables.gaps import gap_limit
from fastimpute.tables.result import WEAK, Imputation
from fastimpute.tables.stack import Stack
from fastimpute.tables.stacking import Stacked
from fastimpute.tables.totals import Totals, totals_of

if TYPE_CHECKING:
    from fastimpute.imputers.base import Imputer


class Filled(NamedTuple):
    part: Part
    result: Imputation


def _merged(table: Stacked, filled: list[Filled]) -> Fills:
    """A fill for every gap of the table; `own` counts through the fills of all the parts."""
    values, parts = table.stack.values, [result._fills for _, result in filled]
    places = [
        part.cells(own.rows, own.columns) for (part, _), own in zip(filled, parts, strict=True)
    ]
    places = [rows * values.shape[1] + columns for rows, columns in places]
    is_gap = np.isnan(values).ravel()
    for own in places:
        is_gap[own] = True
    cells, rank = np.flatnonzero(is_gap), np.empty(values.size, np.int64)
    rank[cells] = np.arange(len(cells))
    names = tuple(dict.fromkeys([*PLAIN_SOURCES, *(name for own in parts for name in own.names)]))
    source, count = np.full(len(cells), UNFILLED, np.int8), 0
    fills = Fills(*np.divmod(cells, values.shape[1]), np.full(len(cells), np.nan), source, names)
    fills.own = np.full(len(cells), -1)
    for (_, result), own, place in zip(filled, parts, places, strict=True):
        target = rank[place]
        for name in (field.name for field in fields(Fills)):
            part = getattr(own, name)
            if isinstance(part, np.ndarray) and part.dtype.kind in "fb":
                if getattr(fills, name) is None:
                    blank = np.nan if part.dtype.kind == "f" else False
                    setattr(fills, name, np.full((*part.shape[:-1], len(cells)), blank, part.dtype))
                getattr(fills, name)[..., target] = part
        source[target] = np.array([names.index(name) for name in own.names], np.int8)[own.source]
        fills.own[target], count = count + np.arange(len(target)), count + len(target)
        if fills.weak is not None and own.sd is not None:
            fills.weak[target] |= own.sd > WEAK * result._explanation.spread[own.columns]
    return fills


def _with_gaps(stack: Stack, fills: Fills) -> Stack:
    """The stack whose gaps are just the cells of the fills."""
    values = stack.values.copy()
    values[fills.rows, fills.columns] = np.nan
    return stack.with_values(values)


def _is_void(fills: Fills, faults: list[Fault], shape: tuple[int, ...]) -> Bools:
    marked = np.zeros(shape, bool)
    for fault in (fault for fault in faults if fault.void):
        marked[fault.start : fault.end + 1, fault.column] = True
    return np.asarray(marked[fills.rows, fills.columns])


def _settle_unread(
    imputer: "Imputer", fills: Fills, unread: Bools, table: Stacked
) -> Iterator[str]:
    """Only `auto` can tell a level from the other sites, with bounds to match."""
    if unread.any():
        names = some_of([table.intake.columns[j] for j in np.unique(fills.columns[unread])])
        sites = some_of(
            table.sites.keys[np.unique(table.stack.series[fills.rows[unread]])].tolist()
        )
        fate = (
            "are guessed from the other sites, and marked weak" if imputer.infers else "stay empty"
        )
        yield f"Some sites ({sites}) have no reading in {names}. Those cells {fate}."
        fills.leave(unread & ((fills.source == FALLBACK) | (not imputer.infers)))


def put_together(
    imputer: "Imputer",
    schema: Schema,
    model: SiteModel,
    table: Stacked,
    faults: list[Fault],
    filled: list[Filled],
    known: Ints | None,
) -> "SiteImputation":
    """`faults` were found ahead of the parts. `known` is each site's number at an earlier fit."""
    fills, replace = _merged(table, filled), imputer.faults == "replace"
    stack, asked = _with_gaps(table.stack, fills), []
    warned = [*table.intake.notes, *notes.on_faults(faults, schema, replace)]
    known = np.full(len(table.lengths), -1) if known is None else known
    earlier = constraints.earlier_ends(model.ends, known, stack, table.sites.axis.kind != "rows")
    for part in (part for part, _ in filled if isinstance(part, SharedPart)):
        is_own = np.zeros(len(stack.at), bool)
        is_own[part.rows[part.rows >= 0]] = True
        is_own = is_own[fills.rows] & (fills.source != UNFILLED)
        for j in part.counters.tolist():
            constraints.keep_counting(fills, np.flatnonzero(is_own & (fills.columns == j)), stack)
        warned += _settle_unread(imputer, fills, is_own & part.is_unread(stack), table)
        outside = is_own & constraints.past_the_ends(stack, earlier)
        fills.extrapolated = outside if fills.extrapolated is None else outside | fills.extrapolated
        if imputer.edges == "leave":
            fills.leave(outside)
    if imputer.max_gap is not None:
        limit = gap_limit(imputer.max_gap, table.sites.axis.kind)
        if (cells := constraints.too_long(stack, earlier, limit)).any():
            fills.leave(cells)
            asked.append(
                Message("Gaps longer than ", Option("max_gap", imputer.max_gap), " are left.")
            )
    if faults or replace:
        was_read = ~np.isnan(table.stack.values[fills.rows, fills.columns])
        is_void = was_read & _is_void(fills, faults, stack.values.shape)
        fills.names = tuple(dict.fromkeys([*fills.names, *[REPLACED] * replace]))
        is_faulty = is_void | (fills.source == fills.names.index(REPLACED) if replace else False)
        stays = (was_read & (fills.source == UNFILLED) & replace) | (is_void & (not replace))
        if replace:
            fills.source[is_faulty] = fills.names.index(REPLACED)
        fills = fills.take(~stays)
    notes.warn_of(warned)
    said = dict.fromkeys([*warned, *(note for _, own in filled for note in own.notes), *asked])
    is_tested = imputer.infers or replace
    explanation = _Explanation(
        table, schema.roles, faults, filled, replace, is_tested, imputer.kinds
    )
    return SiteImputation(
        table.intake, fills, explanation, imputer.method, imputer.level, list(said)
    )


def fault_table(
    table: Stacked,
    faults: Sequence[Fault],
    listed: list[tuple[Part, pd.DataFrame]],
    replaced: bool,
    unheeded: Sequence[Fault] = (),
) -> pd.DataFrame:
    """`faults` and `unheeded` ones are by rows of the table, and the others `listed` by a part."""
    found = [(f, (REPLACED if replaced else SET_ASIDE) if f.void else FOLLOWED) for f in faults]
    found += [(fault, LISTED) for fault in unheeded]
    for part, frame in listed:
        columns = [part.columns.index(name) for name in frame["sensor"]]
        starts, ends = (part.index.get_indexer(frame[end]) for end in ("start", "end"))
        for k, first, last, name, action in zip(
            columns, starts, ends, frame["fault"], frame["action"], strict=True
        ):
            rows, (column, *_) = part.cells(
                np.arange(first, last + 1), np.full(last + 1 - first, k)
            )
            if len(rows := rows[rows >= 0]):
                whole = Fault(int(column), int(rows[0]), int(rows[-1]), name, False)
                found += [(own, action) for own in screening.within_sites([whole], table.stack)]
    found.sort(key=lambda entry: (table.stack.series[entry[0].start], *entry[0][:3]))
    columns, starts, ends = np.reshape([f[:3] for f, _ in found], (-1, 3)).astype(np.int64).T
    frame = {
        "site": table.sites.keys.to_flat_index()[table.stack.series[starts]],
        "sensor": pd.Index(table.intake.columns).to_flat_index()[columns],
        "start": table.stamps[starts],
        "end": table.stamps[ends],
        "fault": pd.array([fault.name for fault, _ in found], str),
        "action": pd.array([action for _, action in found], str),
    }
    return pd.DataFrame(frame)


@dataclass
class _Explanation:
    """`is_tested` if the sites that share a model were searched for faults."""

    table: Stacked
    roles: list[str]
    found: list[Fault]
    filled: list[Filled]
    replaced: bool
    is_tested: bool
    kinds: Kinds
    redrawn = None

    def __post_init__(self) -> None:
        refusals = (result._explanation.no_draws for _, result in self.filled)
        self.no_draws = next((refusal for refusal in refusals if refusal), None)

    @property
    def spread(self) -> Floats:
        return np.full(len(self.roles), np.inf)  # each fill is judged beside its own site

    def per_gap(self) -> dict[str, Any]:
        frames = [result._per_fill() for _, result in self.filled]
        return dict(pd.concat(frames, ignore_index=True).items())

    @cached_property
    def per_site(self) -> pd.DataFrame:
        """What the parts say of each site and column, by their numbers."""
        frames = []
        for part, result in self.filled:
            said, width = result._explanation.per_column(), len(part.used)
            if isinstance(part, SharedPart):
                said.loc[np.isin(part.used, part.counters), "kind"] = "counter"
                said = said.drop(columns=["spikes", "steps"], errors="ignore")
                said = said.iloc[np.tile(np.arange(width), len(part.members))]
            said = said.set_axis(pd.MultiIndex.from_product([part.members, part.used]))
            frames.append(said[np.repeat(part.members >= 0, width)])
        return pd.concat(frames)

    def per_column(self) -> pd.DataFrame:
        by_column = self.per_site.groupby(level=1)
        said = pd.DataFrame({"kind": self.roles})
        said.update(by_column["kind"].agg(lambda kinds: kinds.mode().iloc[0]))
        if "expected_error" in self.per_site:
            squares = self.per_site["expected_error"] ** 2
            said["expected_error"] = np.sqrt(squares.groupby(level=1).mean())
        return said

    def statistics(self, how: str) -> dict[int, str]:
        columns, kinds = self.table.intake.columns, self.per_column()["kind"].items()
        found = {j: statistic_of(columns[j], kind, how) for j, kind in kinds if kind in KINDS}
        return {j: statistic for j, statistic in found.items() if statistic}

    def departures(self) -> Floats | None:
        """Draws less the fills, for all the parts' fills in turn; None if a part has no draws."""
        parts = []
        for _, result in self.filled:
            if (redrawn := result._explanation.redrawn) is None:
                return None
            batches = redrawn(result._fills)
            parts.append(np.vstack([np.float32(own - result._fills.values) for own in batches]))
        return np.hstack([part[: min(map(len, parts))] for part in parts])

    def faults(self) -> pd.DataFrame:
        unheeded = []
        for part, _ in self.filled:
            if isinstance(part, SharedPart) and not self.is_tested:
                roles = inferred_roles(part.stack, part.columns, part.roles, self.kinds)
                found = learn_detector(screening.chained_readings(part.stack, roles))[1].faults
                unheeded = screening.of_the_table(found, part.stack, part.rows[:, 0], part.used)
        listed = [(part, result.faults) for part, result in self.filled]
        return fault_table(self.table, self.found, listed, self.replaced, unheeded)


class SiteImputation(Imputation):
    """The fill of several sites. `sensors` sums over them, `sites` does not, and `cells` and
    `faults` have a column `site`."""

    _explanation: _Explanation

    @cached_property
    def sites(self) -> pd.DataFrame:
        """As `sensors`, with one row per site and column."""
        table, fills = self._explanation.table, self._fills
        said, stack = self._explanation.per_site.sort_index(), table.stack
        shape = len(table.lengths), stack.values.shape[1]
        places = stack.series[fills.rows] * shape[1] + fills.columns
        own = np.ravel_multi_index([said.index.get_level_values(k) for k in (0, 1)], shape)

        def total(weights: np.ndarray) -> Floats:
            return np.bincount(places, weights, np.prod(shape))[own]

        is_filled = fills.source >= FALLBACK
        counts = {
            "observed": table.lengths[own // shape[1]] - total(np.ones(len(places))),
            "filled": total(is_filled),
            "fallback": total(fills.source == FALLBACK),
            "unfilled": total(fills.source == UNFILLED),
        }
        if fills.sd is not None and "expected_error" in said:
            squares = total(np.nan_to_num(fills.sd) ** 2) / np.where(
                total(is_filled), total(is_filled), np.nan
            )
            error = np.where(np.isnan(squares), said["expected_error"], np.sqrt(squares))
            spread = (
                pd.DataFrame(stack.values).groupby(stack.series).std(ddof=0).to_numpy().ravel()[own]
            )
            said["expected_error"] = error
            said.insert(
                said.columns.get_loc("expected_error") + 1,
                "weak",
                ~(error <= WEAK * spread) & (error > 0),
            )
        names = pd.Index(table.intake.columns).to_flat_index()[own % shape[1]]
        keys = table.sites.keys.to_flat_index()[own // shape[1]]
        index = pd.MultiIndex.from_arrays([keys, names], names=["site", "column"])
        return pd.DataFrame(counts, index).astype(np.int64).join(said.set_axis(index))

    @cached_property
    def sensors(self) -> pd.DataFrame:
        sensors = super().sensors
        if "weak" in sensors:  # at most of the sites
            weak = self.sites["weak"].groupby(level="column").mean() > 0.5
            sensors["weak"] = weak.reindex(
                sensors.index.to_flat_index(), fill_value=False
            ).to_numpy()
        return sensors

    @cached_property
    def cells(self) -> pd.DataFrame:
        cells, sites = super().cells, self._explanation.table.sites
        cells.insert(0, "site", sites.keys.to_flat_index()[sites.codes[self._listed()[0]]])
        return cells

    def with_fills(self, cells: pd.DataFrame) -> Self:
        result = super().with_fills(cells)
        vars(result).pop("sites", None)
        return result

    def aggregate(self, period: Any, how: str = "auto") -> Totals:
        """As for one site, with a row for each site and period."""
        table, fills, totals = self._explanation.table, self._fills, []
        statistics, departures = self._explanation.statistics(how), self._explanation.departures()
        cuts = np.searchsorted(fills.rows, table.stack.starts)
        for site in range(len(table.lengths)):
            rows, own = table.rows_at(site), fills.take(np.arange(*cuts[site : site + 2]))
            own.rows, whole = own.rows - rows.start, table.stack.values[rows].copy()
            whole[own.rows, own.columns] = own.values
            draws = None if departures is None else [own.values + departures[:, own.own]]
            given = table.stamps[rows], period, statistics, table.intake.columns
            totals.append(totals_of(whole, own, draws, self.level, *given))

        def joined(name: str) -> Any:
            frames = [getattr(own, name) for own in totals]
            return None if frames[0] is None else pd.concat(frames, keys=table.sites.keys)

        return Totals(joined("value"), joined("lower"), joined("upper"), totals[0].how)
