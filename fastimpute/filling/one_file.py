"""Fill one file: check the destinations, read, fill, and write everything or nothing."""

import contextlib
import dataclasses
import hashlib
import itertools
import platform
import shlex
import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastimpute.engine.filler import Filler
from fastimpute.engine.instruments import HEADER, with_instruments
from fastimpute.engine.notes import FillWarning
from fastimpute.files.filled import FilledTable
from fastimpute.files.marks import Mark
from fastimpute.files.output_tables import period_of
from fastimpute.files.pace import between_readings
from fastimpute.files.read_options import values_of
from fastimpute.files.reading import read_file
from fastimpute.files.record import Reading, numbers_of, sensor_names
from fastimpute.files.roles import flags_in
from fastimpute.files.survey import absent_rows
from fastimpute.files.wording import counted, listed, quoted
from fastimpute.files.writing import TableOutput, Tell, check_destinations, silent, write_draft
from fastimpute.filling.previous import Previous
from fastimpute.filling.request import Request
from fastimpute.imputers import storage
from fastimpute.kinds.metadata import LABEL
from fastimpute.kinds.recognition import KINDS
from fastimpute.messages import Message, shortened, some_of, with_flags
from fastimpute.methods.base import FillMethod
from fastimpute.options import split_names
from fastimpute.report.terminal import fill_summary
from fastimpute.tables.words import DIRECTION, MEAN
from fastimpute.version import __version__

_PILED = 0.05  # of the readings, at one end
_LIBRARIES = ("numba", "numpy", "pandas", "scikit-learn", "scipy")


class FileJob(NamedTuple):
    """One table and its outputs. It is read from `source` and any `more` files."""

    source: Path
    output: Path
    report: Path | None = None
    save_model: Path | None = None
    previous: Path | None = None
    more: tuple[Path, ...] = ()

    def tables(self, request: Request, filler: Filler) -> TableOutput:
        return TableOutput(
            self.output,
            details=request.details,
            bounds=filler.method.has_bounds,
            imputations=request.settings.get("n_imputations", 0),
            long=request.output_layout == "long",
            totals=request.totals,
            arrived=self.previous is not None,
        )


class FileOutcome(NamedTuple):
    """What a job made. `warnings` concern the files written, not the fills."""

    filled: FilledTable
    written: list[Path]
    warnings: list[str]

    def lines(self) -> list[str]:
        return [*fill_summary(self.filled), f"Wrote {listed(self.written, 12)}"]

    def changes(self) -> list[str]:
        """The notes on readings that were blanked, moved, replaced or left out."""
        return [shortened(with_flags(note)) for note in self.filled.reading.cautions]


def _read_sources(sources: list[Path], filler: Filler, request: Request, **more: Any) -> Reading:
    """Read the table, and give a new filler the options that hold for it."""
    chosen = filler.method.options()
    options = {name: chosen[name] for name in ("kinds", "limits", "review", "instruments")}
    options |= {"groups": chosen["groups"] or None, **request.reading, **more}
    reading = read_file(sources, **options)
    rows = (filler.method if request.model else _declared(filler.method, reading)[0]).instruments
    kinds = {row["sensor"]: row["kind"] for row in rows or ()}
    is_sensor = {name: kind in KINDS for name, kind in kinds.items() if kind in (*KINDS, LABEL)}
    if request.model is not None:
        schema = filler.fitted.schema
        is_sensor |= dict.fromkeys(itertools.compress(schema.columns, schema.is_number), True)
    # In a few new rows, a sensor can look like a record number, and the other way round.
    stated = {n: split_names(values_of(options.get(n)), is_sensor) for n in ("sensors", "labels")}
    settled = {*reading.joined, *stated["sensors"], *stated["labels"]}
    names = [name for name in is_sensor if name in reading.table and name not in settled]
    if misread := [name for name in names if is_sensor[name] != (name in reading.sensors)]:
        for name in misread:
            stated["sensors" if is_sensor[name] else "labels"].append(name)
        reading = read_file(sources, **{**options, **stated})
    if request.model is None:
        filler.method, said = _declared(filler.method, reading)
        reading.caution(*said * ("resample" not in options))  # which leaves out flags and text
    return reading


def _declared(method: FillMethod, reading: Reading) -> tuple[FillMethod, list[str]]:
    """The method with its sheet's options. A sum of readings has their sign, but neither their
    limits nor their few values."""
    table = reading.table
    method, said = with_instruments(method, list(table), table.columns.isin(sensor_names(table)))
    kinds, limits = method.kinds, method.limits
    if reading.summed and limits is not None:
        limits = dict(limits) if isinstance(limits, Mapping) else dict.fromkeys(table, limits)
        for name in limits.keys() & reading.summed:
            limits[name] = None if (low := limits[name][0]) is None or low < 0 else 0, None
    if isinstance(kinds, Mapping):
        kinds = {**kinds, **{n: "continuous" for n in reading.summed if kinds.get(n) == "state"}}
    return dataclasses.replace(method, kinds=kinds, limits=limits), said


def _is_class(column: pd.Series) -> bool:
    """Whether labels are classes: not IDs, which seldom repeat, nor remarks, mostly blank."""
    return bool(1 < column.nunique() <= column.count() / 2 and column.count() > len(column) / 2)


def _drivers(method: FillMethod, reading: Reading, request: Request) -> list[str]:
    """Those that the user names; or else those of the instruments sheet and of joined files."""
    named = split_names(request.drivers, reading.table)
    for name in (name for name in named if name not in reading.table):
        columns = some_of(list(reading.table), 30)
        raise ValueError(f"Unknown driver {name!r}. The columns are: {columns}.")
    joined = reading.joined if method.uses_labels else sensor_names(reading.table[reading.joined])
    rows = method.instruments or ()
    stated = {row["sensor"]: row["driver"] for row in rows if row["driver"] is not None}
    return named or [name for name in reading.table if stated.get(name, name in joined)]


def _columns_for(filler: Filler, reading: Reading, request: Request) -> pd.DataFrame:
    """The columns that the imputer sees. Other text columns pass through untouched."""
    table = reading.table
    method = filler.method
    wanted = {*sensor_names(table), *reading.groups}
    if request.model:
        wanted |= set(filler.fitted.schema.columns)
    else:
        drivers = _drivers(method, reading, request)
        filler.set_options(drivers=drivers or None, groups=reading.groups)
        wanted |= {*drivers, *(method.kinds if isinstance(method.kinds, Mapping) else ())}
        if reading.has_axis:
            wanted |= {flag.name for flag in flags_in(table, reading.sensors)}
        if not reading.has_axis or (method.uses_labels and not method.uses_axis):
            wanted |= {name for name in table if name not in wanted and _is_class(table[name])}
    if rows := method.instruments:
        rows = [row for row in rows if row["sensor"] in wanted or row["kind"] == LABEL]
        filler.set_options(instruments=rows or None)
    return table if wanted >= set(table) else table[[name for name in table if name in wanted]]


def check_file(sources: list[Path], request: Request) -> tuple[pd.DataFrame, list[str]]:
    """The faults of a table, and the notes on readings that the reader changed or left out."""
    filler = request.filler()
    with warnings.catch_warnings(action="ignore", category=FillWarning):
        reading = _read_sources(sources, filler, request)
        return filler.check(_columns_for(filler, reading, request)), reading.cautions


def _notes_on_file(filled: FilledTable, request: Request) -> Iterator[str]:
    """Notes on the file itself, which the imputer cannot make since it sees only a table."""
    reading = filled.reading
    if not reading.has_axis and "axis" not in request.reading:
        yield (
            "No column of times or positions was found, so the rows count as a series only if "
            "they plainly are one. Name that column with --axis, or say --ordered or --no-ordered."
        )
    if reading.added is None and (absent := absent_rows(reading))[0]:
        filled.doubts.append(f"the file skips {counted(absent[0], 'row')}")
        yield Message("The file skips ", absent[1], ".")
    if suspect := sum(code.cells for code in reading.codes if not code.blanked):
        filled.doubts.append(f"{counted(suspect, 'number')} may stand for lost readings")
    used = {*filled.result.sensors.index, *reading.joined}
    if passed := [name for name in reading.table if name not in used]:
        yield f"IDs and text pass through unused, blanks included: {quoted(passed)}."


def _fill(reading: Reading, filler: Filler, request: Request) -> FilledTable:
    table = _columns_for(filler, reading, request)
    with warnings.catch_warnings(action="ignore", category=FillWarning):  # see the notes
        result = filler.impute(table) if request.model else filler.fit_impute(table)
    if (draws := request.settings.get("n_imputations")) and len(result.imputations or ()) < draws:
        method = filler.method.name
        raise ValueError(f"{method} drew no imputations: no column of the table varies.")
    filled = FilledTable(result, reading, between_readings(reading), wording=with_flags)
    filled.job_notes += _notes_on_file(filled, request)
    marks = filled.marks[reading.sensors]
    if (changed := ((marks != Mark.OBSERVED) & reading.table[reading.sensors].notna()).sum()).any():
        cells = counted(changed.sum(), "reading")
        names = changed.index[changed > 0]
        reading.caution(f"Replaced {cells} of {quoted(names)}, as faults or logger codes.")
    if amounts := filled.slower_amounts:
        note = f"Amounts stay empty between their own readings, to count once: {quoted(amounts)}."
        filled = dataclasses.replace(filled, result=filled.with_amounts_between(np.nan))
        filled.job_notes.append(note)
    return filled


def inspect_file(sources: list[Path], request: Request, fills: bool) -> tuple[Reading, Any, Any]:
    """A table and its `kinds`. If it `fills`, also the instruments sheet that repeats the fill's
    decisions about each column."""
    filler = request.filler()
    reading = _read_sources(sources, filler, request)
    if not fills:
        return reading, filler.method.kinds, None
    result = _fill(reading, filler, request).result
    kinds = result.sensors["kind"].to_dict()
    if reading.groups:  # a kind that only some sites have stays a guess
        by_site = result.sites["kind"].groupby(level="column").nunique()
        kinds |= dict.fromkeys(by_site.index[by_site > 1], "")
    limits = filler.method.limits or {}
    limits = limits if isinstance(limits, Mapping) else dict.fromkeys(reading.sensors, limits)
    rows = []
    for name, column in reading.table.items():
        kind = kinds.get(name, LABEL)
        total = None
        ends: tuple[Any, Any] = None, None
        if kind in KINDS:
            total = str(result.statistic_of(name, kind)).replace(DIRECTION, MEAN)
            ends = _natural_ends(numbers_of(column.dropna())) if kind != "state" else ends
        driver = "yes" if name in (filler.method.options()["drivers"] or ()) else "no"
        rows.append((name, kind, total, *limits.get(name, ends), driver))
    sheet = pd.DataFrame(rows, columns=HEADER).astype({"low": float, "high": float})
    return reading, {n: kinds[n] for n in reading.sensors if kinds.get(n)}, sheet


def _natural_ends(readings: np.ndarray) -> tuple[float | None, float | None]:
    """0 and 100, where readings pile up against them. Next month may pass any other end."""
    least = max(_PILED * len(readings), 10)
    is_floor = np.sum(readings == 0) >= least and not (readings < 0).any()
    is_ceiling = np.sum(readings == 100) >= least and not (readings > 100).any()
    return 0 if is_floor and readings.any() else None, 100 if is_ceiling else None


def fill_file(
    job: FileJob, request: Request, tell: Tell = silent, notes: Sequence[str] = ()
) -> FileOutcome:
    """Do one job. If it fails, no output appears and earlier outputs stay as they were."""
    filler = request.filler()
    output = job.tables(request, filler)
    if job.report and job.report.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"Cannot write the report {job.report}: end its name in .html.")
    if request.since and not job.report:
        raise ValueError("--since sets the period of the report. Add --report OUT.html.")
    sources = [job.source, *job.more]
    others = [*filter(None, (job.report, job.save_model))]
    inputs = [*sources, *request.other_inputs, *filter(None, [job.previous])]
    check_destinations([*output.files, *others], inputs)

    tell(f"Reading {job.source.name}", 0, None)
    # A model's columns must not depend on which sensors had a bad flag this time.
    all_flags = bool(job.save_model or request.model)
    previous = job.previous and Previous(job.previous)
    extend = previous and previous.with_history
    reading = _read_sources(sources, filler, request, all_flags=all_flags, extend=extend)
    output.check_size(reading)
    if request.since:
        from fastimpute.report.surveillance import period_since

        period_since(request.since, reading.table, reading.table.index)  # refuses a bad one now
    period = None if request.totals is None else period_of(request.totals, reading)
    tell(f"Filling with {filler.method.name}", 0, None)
    filled = _fill(reading, filler, request)
    filled = previous.keep(filled, period) if previous else filled
    filled.job_notes[:0] = notes
    if job.report and request.model is None:
        from fastimpute.report.trial import run_trial

        tell("Trying the method on hidden readings", 0, None)
        filled = dataclasses.replace(filled, trial=run_trial(filled, filler.method))
    if job.report or output.has_details:
        command = ["fastimpute", "fill", *map(str, sources), "-o", str(job.output)]
        command += [*request.arguments, *[f"--previous={job.previous}"] * bool(job.previous)]
        filled.settings = settings_of(filler, inputs, shlex.join(command))

    with contextlib.ExitStack() as drafts:
        if job.save_model:
            filler.set_options(n_jobs=None, review=None)
            write_draft(job.save_model, partial(storage.save, filler), drafts)
        output.write(filled, drafts, tell)
        if job.report:
            from fastimpute.report.pages import write_fill_report

            options: Any = {"since": request.since, "totals": request.totals, "tell": tell}
            write_draft(job.report, partial(write_fill_report, filled, **options), drafts)
    return FileOutcome(filled, [*output.files, *others], output.warnings())


def _fingerprint(path: Path) -> str:
    with path.open("rb") as file:
        return f"{path.name} (SHA-256 {hashlib.file_digest(file, 'sha256').hexdigest()})"


def settings_of(filler: Filler, inputs: list[Path], command: str) -> dict[str, str]:
    """The command, the files read, every option of the imputer, and the versions, by topic."""
    options = filler.method.options()
    del options["n_jobs"], options["review"], options["instruments"]  # the last two are inputs
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in _LIBRARIES)
    return {
        "Command": command,
        "Input": "; ".join(map(_fingerprint, inputs)),
        "Method": filler.method.name,
        "Options": ", ".join(f"{name}={value!r}" for name, value in sorted(options.items())),
        "Software": f"fastimpute {__version__}, Python {platform.python_version()}, {versions}",
    }
