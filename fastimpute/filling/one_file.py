"""Fill one file: check the destinations, read, fill, and write everything or nothing."""

import contextlib
import dataclasses
import itertools
import shlex
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from fastimpute.files.destinations import check_destinations
from fastimpute.files.filled import Filled
from fastimpute.files.reading import Reading, read_file
from fastimpute.files.wording import listed
from fastimpute.files.writing import TableOutput, Tell, draft_of, silent
from fastimpute.filling.cautions import cautions
from fastimpute.filling.provenance import settings_of
from fastimpute.filling.request import Request, columns_for, has_axis, with_flags
from fastimpute.imputers.base import FillWarning, Imputer
from fastimpute.report.terminal import fill_summary


class Job(NamedTuple):
    """One input and its outputs."""

    source: Path
    output: Path
    report: Path | None = None
    save_model: Path | None = None

    def absolute(self) -> "Job":
        report, model = (path and path.absolute() for path in (self.report, self.save_model))
        return Job(self.source.absolute(), self.output.absolute(), report, model)

    def tables(self, request: Request, imputer: Imputer) -> TableOutput:
        draws, bounds = request.imputations or 0, imputer.has_bounds
        return TableOutput(self.output, details=request.details, bounds=bounds, imputations=draws)


class Outcome(NamedTuple):
    """`warnings` concern the files written, not the fills."""

    filled: Filled
    written: list[Path]
    warnings: list[str]

    def lines(self) -> list[str]:
        return [*fill_summary(self.filled), f"Wrote {listed(self.written, 12)}"]


def _read(source: Path, imputer: Imputer, request: Request) -> Reading:
    reading = read_file(source, **request.reading)
    if request.model is not None:  # in a few new rows, a sensor can look like a record number
        schema, kinds = imputer.schema_, reading.table.dtypes
        numbers = itertools.compress(schema.columns, schema.is_number)
        own = [name for name in numbers if name in kinds and name not in reading.joined]
        if any(kinds[name].kind != "f" for name in own):
            return read_file(source, **{**request.reading, "sensors": own})
    return reading


def _fill(reading: Reading, imputer: Imputer, request: Request) -> Filled:
    if request.model is None:
        imputer.set_params(drivers=request.driver_names(reading, imputer) or None)
    table = columns_for(imputer, reading)
    try:
        with warnings.catch_warnings(action="ignore", category=FillWarning):  # see the notes
            result = imputer.impute(table) if request.model else imputer.fit_impute(table)
    except ValueError as error:
        raise ValueError(with_flags(str(error))) from error
    result.notes = tuple(map(with_flags, result.notes))
    filled = Filled(result, reading)
    filled.own_notes += cautions(filled, imputer.get_params()["max_gap"], has_axis(reading))
    if request.imputations and len(result.imputations or ()) < request.imputations:
        raise ValueError(f"{imputer.method} drew no imputations: no column of the table varies.")
    return filled


def fill_file(
    job: Job, request: Request, tell: Tell = silent, notes: Sequence[str] = ()
) -> Outcome:
    """Do one job. If it fails, no output appears and earlier outputs stay as they were."""
    imputer = request.imputer()
    output = job.tables(request, imputer)
    if job.report and job.report.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"Cannot write the report {job.report}: end its name in .html.")
    written = [*output.files, *filter(None, (job.report, job.save_model))]
    second_file = request.reading.get("join")
    inputs = [Path(path) for path in (job.source, second_file, request.model) if path]
    check_destinations(written, inputs)

    tell(f"Reading {job.source.name}", 0, None)
    reading = _read(job.source, imputer, request)
    output.check_size(reading)
    tell(f"Filling with {imputer.method}", 0, None)
    filled = _fill(reading, imputer, request)
    filled.own_notes[:0] = notes
    if job.report and request.model is None and "expected_error" not in filled.result.sensors:
        from fastimpute.filling.trial import expected_errors

        tell("Measuring the expected errors", 0, None)
        with warnings.catch_warnings(action="ignore", category=FillWarning):
            errors = expected_errors(filled, imputer, columns_for(imputer, reading))
        filled = dataclasses.replace(filled, trial=errors)
    if job.report or output.has_details:
        command = ["fastimpute", "fill", str(job.source), "-o", str(job.output), *request.arguments]
        filled.settings = settings_of(imputer, inputs, shlex.join(command))

    with contextlib.ExitStack() as drafts:
        if job.save_model:
            with draft_of(job.save_model, drafts) as draft:
                request.for_storing(imputer).save(draft)
        output.write(filled, drafts, tell)
        if job.report:
            from fastimpute.report.pages import write_fill_report

            with draft_of(job.report, drafts) as draft:
                write_fill_report(filled, draft, tell=tell)
    return Outcome(filled, written, output.warnings())
