"""Run a suite, save or load its baseline, judge the run against it, and write the verdict."""

import itertools
import json
import math
import re
import sys
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from fastimpute.atomic import atomic_path
from fastimpute.experiments.comparison import RARE_OPTIONS
from fastimpute.experiments.journal import code_version, table_digest
from fastimpute.experiments.results import CASE_COLUMNS, markdown_text
from fastimpute.experiments.runner import Experiment, run_experiments
from fastimpute.experiments.suite import REFERENCE, Suite
from fastimpute.experiments.tabulation import runs_table

_FORMAT = "fastimpute baseline"
_VERSION = 1
# Windows counts CPU time in ticks of 16 ms, which is longer than many runs.
CLOCK = "seconds" if sys.platform == "win32" else "cpu_seconds"
_ROUNDING = 1e-9
_LEAST_GROWTH = 0.0005  # seconds, about what it costs a run to refill caches that other work used
# A quick case is repeated up to this many timings, of which a quarter must be undisturbed.
_TIMINGS = 20
_EXTRA_SECONDS = 3.0
_RETIMINGS = 2  # of a case that seems slower
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Key(NamedTuple):
    case: str
    pattern: str
    rate: float
    method: str

    def __str__(self) -> str:
        return f"{self.case} / {self.pattern} / {100 * self.rate:g}% / {self.method}"


class Measure(NamedTuple):
    """One method on one kind of mask. `time` is its CPU `seconds` over the reference's.

    `protocol` holds the settings that must agree for two measures to be compared, `data` is a
    digest of the table, and `failure` is the first error raised.
    """

    error: float
    time: float
    seconds: float
    protocol: str
    data: str
    failure: str = ""


Measures = dict[Key, Measure]


def protocol_of(experiment: Experiment) -> str:
    settings = experiment.settings
    reference = experiment.methods[-1].imputer
    name = reference.title if experiment.methods[-1].is_bare else type(reference).__name__
    parts = [experiment.metric, f"{experiment.runs} runs", f"seed {settings['seed']}"]
    parts.append(f"time by {getattr(reference, '__name__', None) or name}")
    rare = [*RARE_OPTIONS, *["level"] * (settings["level"] != 0.95)]
    return ", ".join(parts + [f"{name} {settings[name]}" for name in rare if name in settings])


def measure(experiment: Experiment, passes: list[pd.DataFrame]) -> Measures:
    """Errors come from the first of the `passes` through the experiment, and times from all."""
    measures = {}
    data = table_digest(experiment.datasets[0])
    for case, runs in pd.concat(passes).groupby(CASE_COLUMNS, observed=True, sort=False):
        methods = runs.groupby("method", observed=True)
        if failures := [text for text in methods.get_group(REFERENCE)["error"] if text]:
            raise ValueError(f"The reference for time failed on {case[0]}: {failures[0]}")
        # Other processes add CPU time by emptying the caches, so use the quicker runs.
        seconds = methods[CLOCK].quantile(0.25, "lower")
        for method, method_runs in (group for group in methods if group[0] != REFERENCE):
            measures[Key(case[0], case[1], float(case[2]), method)] = Measure(
                float(method_runs[experiment.metric].iloc[: experiment.runs].mean()),
                float(seconds[method] / seconds[REFERENCE]),
                float(seconds[method]),
                protocol_of(experiment),
                data,
                next(filter(None, method_runs["error"]), ""),
            )
    return measures


def save_baseline(measures: Measures, path: Path) -> None:
    for key, measured in measures.items():
        if measured.failure or not math.isfinite(measured.error):
            cause = measured.failure or "its error is undefined"
            raise ValueError(f"No baseline was saved, because {key} failed: {cause}")
    cases = [
        key._asdict() | {k: v for k, v in measured._asdict().items() if k != "failure"}
        for key, measured in measures.items()
    ]
    content = {"format": _FORMAT, "version": _VERSION, "code": code_version(), "cases": cases}
    with atomic_path(path) as draft:
        draft.write_text(json.dumps(content, indent=1) + "\n", encoding="utf-8")


def load_baseline(path: Path) -> Measures:
    if not path.exists():
        raise OSError(f"There is no baseline at {path}. Save one with --save.")
    try:
        content = json.loads(path.read_bytes())
        is_ours = content["format"] == _FORMAT
        is_newer = content["version"] > _VERSION
        measures = {}
        for case in [] if is_newer else content["cases"]:
            numbers = (float(case[name]) for name in ("error", "time", "seconds"))
            key = Key(*(case[name] for name in Key._fields))
            measures[key] = Measure._make([*numbers, case["protocol"], case["data"], ""])
        is_ours &= all(np.isfinite(m[:3]).all() and m.time > 0 for m in measures.values())
    except (ValueError, KeyError, TypeError):
        is_ours = is_newer = False
    if not is_ours:
        raise ValueError(f"{path} is damaged, or is no baseline. Save a new one with --save.")
    if is_newer:
        raise ValueError(f"{path} is from a newer fastimpute. Upgrade, or save a new baseline.")
    return measures


class Check(NamedTuple):
    """One method on one kind of mask, against its baseline. It passes if it has no `faults`."""

    key: Key
    metric: str
    now: Measure
    before: Measure
    faults: list[str]


def _extra_passes(experiment: Experiment, runs: pd.DataFrame) -> int:
    affordable = int(_EXTRA_SECONDS / runs[CLOCK].sum()) if runs[CLOCK].sum() else 0
    return min(math.ceil(_TIMINGS / experiment.runs) - 1, affordable)


def measure_experiments(experiments: list[Experiment], **execution: Any) -> Measures:
    """Run experiments of a suite, and time quick ones again. See `run_experiments`."""
    first = list(map(runs_table, experiments, run_experiments(experiments, **execution)))
    extra = list(map(_extra_passes, experiments, first))
    repeats = [one for one, count in zip(experiments, extra, strict=True) for _ in range(count)]
    execution["journal"] = None
    scores = run_experiments(repeats, **execution) if repeats else []
    again = map(runs_table, repeats, scores)
    measures: Measures = {}
    for experiment, runs, count in zip(experiments, first, extra, strict=True):
        measures |= measure(experiment, [runs, *itertools.islice(again, count)])
    return measures


def _keys(experiment: Experiment) -> list[Key]:
    methods = experiment.methods[:-1]  # without the reference for time
    return [Key(*case, method.name) for case in experiment.case_labels for method in methods]


def check_baseline_fits(suite: Suite, baseline: Measures) -> None:
    """Refuse a baseline whose cases or settings are not the suite's, since it cannot judge them."""
    protocols = {key: protocol_of(one) for one in suite.experiments for key in _keys(one)}
    for key in {**protocols, **baseline}:
        if key not in baseline:
            cause = "is not in the baseline"
        elif key not in protocols:
            cause = "is in the baseline, but no longer in the suite"
        elif baseline[key].protocol != protocols[key]:
            cause = f"was saved with ({baseline[key].protocol}), but now has ({protocols[key]})"
        else:
            continue
        raise ValueError(f"{key} {cause}. Save {suite.baseline} again with --save.")


def _is_slow(now: Measure, before: Measure, suite: Suite) -> bool:
    is_past = now.time > before.time * (1 + suite.time)
    return is_past and now.seconds * (1 - before.time / now.time) > _LEAST_GROWTH


def _check(key: Key, now: Measure, before: Measure, experiment: Experiment, suite: Suite) -> Check:
    faults = [f"failed: {now.failure}"] if now.failure else []
    metric = experiment.metric
    # R² is judged by what it leaves unexplained.
    loss, old = ((metric == "r2") + experiment.sign * one.error for one in (now, before))
    if not loss <= old + abs(old) * (suite.error + _ROUNDING) + _ROUNDING * (metric == "nrmse"):
        change = f"{metric} went from {before.error:.4g} to {now.error:.4g}"
        faults.append(f"{change}, past the tolerance of {100 * suite.error:g}%")
    if _is_slow(now, before, suite):
        change = f"relative time went from {before.time:.3g} to {now.time:.3g}"
        faults.append(f"{change}, past the tolerance of {100 * suite.time:g}%")
    if faults and now.data != before.data:
        faults.append("the table is not the baseline's")
    return Check(key, metric, now, before, faults)


def assess(suite: Suite, measures: Measures, baseline: Measures) -> list[Check]:
    return [
        _check(key, measures[key], baseline[key], experiment, suite)
        for experiment in suite.experiments
        for key in _keys(experiment)
    ]


def judge(suite: Suite, baseline: Measures, **execution: Any) -> list[Check]:
    """Run the suite. A case that seems slower is timed again, and its best time counts."""
    check_baseline_fits(suite, baseline)
    measures = measure_experiments(suite.experiments, **execution)
    for _ in range(_RETIMINGS):
        slow = {key.case for key, now in measures.items() if _is_slow(now, baseline[key], suite)}
        if not (experiments := [one for one in suite.experiments if one.datasets[0].name in slow]):
            break
        for key, again in measure_experiments(experiments, **execution | {"journal": None}).items():
            if again.time < measures[key].time:
                measures[key] = measures[key]._replace(time=again.time, seconds=again.seconds)
    return assess(suite, measures, baseline)


def as_json(checks: list[Check]) -> str:
    def number(value: float) -> float | None:
        return value if math.isfinite(value) else None

    cases = [
        {
            **key._asdict(),
            "metric": metric,
            "error": number(now.error),
            "baseline_error": before.error,
            "relative_time": number(now.time),
            "baseline_relative_time": before.time,
            "seconds": number(now.seconds),
            "passed": not faults,
            "faults": faults,
        }
        for key, metric, now, before, faults in checks
    ]
    passed = all(case["passed"] for case in cases)
    content = {"version": 1, "passed": passed, "code": code_version(), "cases": cases}
    return json.dumps(content, indent=1) + "\n"


def _change(now: float, before: float) -> str:
    return f"{now:.4g} ({(now - before) / abs(before):+.1%})" if before else f"{now:.4g}"


def headline(checks: list[Check]) -> str:
    failed = sum(bool(check.faults) for check in checks)
    if failed:
        return f"{failed} of {len(checks)} checks regressed"
    return f"all {len(checks)} checks passed"


def as_markdown(checks: list[Check]) -> str:
    lines = [
        f"## fastimpute suite: {headline(checks)}",
        "",
        "| Case | Metric | Error (change) | Relative time (change) | Verdict |",
        "| --- | --- | --- | --- | --- |",
    ]
    for key, metric, now, before, faults in sorted(checks, key=lambda check: not check.faults):
        verdict = f"**regressed**: {markdown_text('; '.join(faults))}" if faults else "passed"
        changes = f"{_change(now.error, before.error)} | {_change(now.time, before.time)}"
        lines.append(f"| {markdown_text(key)} | {metric} | {changes} | {verdict} |")
    return "\n".join(lines) + "\n"


def as_junit(checks: list[Check]) -> str:
    """A check that regressed is a failure, and one whose method raised is an error."""
    errors = sum(bool(check.now.failure) for check in checks)
    failures = sum(bool(check.faults) for check in checks) - errors
    counts = {"tests": str(len(checks)), "failures": str(failures), "errors": str(errors)}
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts, name="fastimpute")
    for key, metric, now, _, faults in checks:
        name = f"{key.pattern} / {100 * key.rate:g}% / {key.method}"
        seconds = f"{0 if now.failure else now.seconds:.6f}"
        about = {"classname": key.case, "name": name, "time": seconds}
        case = ElementTree.SubElement(suite, "testcase", about)
        if message := "; ".join(faults):
            tag = "error" if now.failure else "failure"
            ElementTree.SubElement(case, tag, message=message).text = message
        scores = f"{metric} {now.error:.6g}, relative time {now.time:.3g}"
        ElementTree.SubElement(case, "system-out").text = scores
    ElementTree.indent(root)
    text = _NOT_XML.sub("?", ElementTree.tostring(root, "unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'
