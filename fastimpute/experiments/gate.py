"""Run a suite, save or load its baseline, judge the run against it, and write the verdict."""

import contextlib
import json
import math
import re
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from fastimpute.atomic import write_text
from fastimpute.experiments.comparison import RARE_OPTIONS
from fastimpute.experiments.journal import code_version, table_digest
from fastimpute.experiments.results import markdown_text
from fastimpute.experiments.runner import Experiment, Scores, run_experiments
from fastimpute.experiments.suite import Suite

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


class Check(NamedTuple):
    """One method on one kind of mask, against its baseline. It passes if it has no `faults`."""

    key: Key
    metric: str
    now: Measure
    before: Measure
    faults: list[str]


def save_baseline(checks: list[Check], path: Path) -> None:
    cases = []
    for key, _, now, _, _ in checks:
        if now.failure or not math.isfinite(now.error):
            cause = now.failure or "its error is undefined"
            raise ValueError(f"No baseline was saved, because {key} failed: {cause}")
        cases.append(key._asdict() | {k: v for k, v in now._asdict().items() if k != "failure"})
    content = {"format": _FORMAT, "version": _VERSION, "code": code_version(), "cases": cases}
    write_text(json.dumps(content, indent=1) + "\n", path)


def load_baseline(path: Path) -> Measures:
    if not path.exists():
        raise OSError(f"There is no baseline at {path}. Save one with --save.")
    problem = "is damaged, or is no baseline. Save a new one with --save."
    with contextlib.suppress(ValueError, KeyError, TypeError):
        content = json.loads(path.read_bytes())
        if content["format"] == _FORMAT and content["version"] > _VERSION:
            problem = "is from a newer fastimpute. Upgrade, or save a new baseline."
        elif content["format"] == _FORMAT:
            measures = {
                Key(*map(case.pop, Key._fields)): Measure(**case)
                for case in map(dict, content["cases"])
            }
            if all(np.isfinite(one[:3]).all() and one.time > 0 for one in measures.values()):
                return measures
    raise ValueError(f"{path} {problem}")


def _protocol(experiment: Experiment) -> str:
    settings, reference = experiment.settings, experiment.methods[-1]
    imputer = reference.imputer
    timer = imputer.title if reference.is_built_in else getattr(imputer, "__name__", None)
    parts = [settings["metric"], f"{settings['runs']} runs", f"seed {settings['seed']}"]
    parts.append(f"time by {timer or type(imputer).__name__}")
    rare = [*RARE_OPTIONS, *["level"] * (settings["level"] != 0.95)]
    return ", ".join(parts + [f"{name} {settings[name]}" for name in rare if name in settings])


def _places(experiment: Experiment) -> dict[Key, tuple[int, int]]:
    """The numbers of each case and method, without the reference for time."""
    return {
        Key(*case.label, method.name): (c, k)
        for c, case in enumerate(experiment.cases)
        for k, method in enumerate(experiment.methods[:-1])
    }


def _measures(first: Scores, passes: list[Scores]) -> Iterator[tuple[Key, Measure]]:
    """Errors come from the `first` of the `passes` through an experiment, and times from all."""
    experiment = first.experiment
    (dataset,) = experiment.datasets
    failures = np.hstack([np.array(list(one.messages), object)[one.errors] for one in passes])
    for failure in filter(None, failures[..., -1].flat):
        raise ValueError(f"The reference for time failed on {dataset.name}: {failure}")
    with warnings.catch_warnings(action="ignore"):  # of a method that always failed
        errors = np.nanmean(first.of(experiment.scoring.metric), axis=1)
        # Other processes add CPU time by emptying the caches, so use the quicker runs.
        times = np.hstack([one.of(CLOCK) for one in passes])
        seconds = np.nanquantile(times, 0.25, axis=1, method="lower")
    setting = _protocol(experiment), table_digest(dataset)
    for key, (c, k) in _places(experiment).items():
        error, time = float(errors[c, k]), float(seconds[c, k] / seconds[c, -1])
        failure = next(filter(None, failures[c, :, k]), "")
        yield key, Measure(error, time, float(seconds[c, k]), *setting, failure)


def _extra_passes(scores: Scores) -> int:
    seconds = np.nansum(scores.of(CLOCK))
    affordable = int(_EXTRA_SECONDS / seconds) if seconds else 0
    return min(math.ceil(_TIMINGS / scores.experiment.settings["runs"]) - 1, affordable)


def _measure(experiments: list[Experiment], **execution: Any) -> Measures:
    """Run experiments of a suite, and time quick ones again. See `run_experiments`."""
    firsts = run_experiments(experiments, **execution)
    repeats = [scores.experiment for scores in firsts for _ in range(_extra_passes(scores))]
    execution["journal"] = None
    passes = firsts + (run_experiments(repeats, **execution) if repeats else [])
    measures: Measures = {}
    for first in firsts:
        measures.update(_measures(first, [s for s in passes if s.experiment is first.experiment]))
    return measures


def _check_fits(experiments: dict[Key, Experiment], baseline: Measures, path: Path) -> None:
    """Refuse a baseline whose cases or settings are not the suite's, since it cannot judge them."""
    for key in {**experiments, **baseline}:
        if key not in baseline:
            cause = "is not in the baseline"
        elif key not in experiments:
            cause = "is in the baseline, but no longer in the suite"
        elif baseline[key].protocol != (protocol := _protocol(experiments[key])):
            cause = f"was saved with ({baseline[key].protocol}), but now has ({protocol})"
        else:
            continue
        raise ValueError(f"{key} {cause}. Save {path} again with --save.")


def _is_slow(now: Measure, before: Measure, suite: Suite) -> bool:
    is_past = now.time > before.time * (1 + suite.time)
    return is_past and now.seconds * (1 - before.time / now.time) > _LEAST_GROWTH


def _check(key: Key, now: Measure, before: Measure, experiment: Experiment, suite: Suite) -> Check:
    faults = [f"failed: {now.failure}"] if now.failure else []
    metric = experiment.scoring.metric
    # R² is judged by what it leaves unexplained.
    loss, old = ((metric == "r2") + experiment.scoring.sign * one.error for one in (now, before))
    if not loss <= old + abs(old) * (suite.error + _ROUNDING) + _ROUNDING * (metric == "nrmse"):
        change = f"{metric} went from {before.error:.4g} to {now.error:.4g}"
        faults.append(f"{change}, past the tolerance of {100 * suite.error:g}%")
    if _is_slow(now, before, suite):
        change = f"relative time went from {before.time:.3g} to {now.time:.3g}"
        faults.append(f"{change}, past the tolerance of {100 * suite.time:g}%")
    if faults and now.data != before.data:
        faults.append("the table is not the baseline's")
    return Check(key, metric, now, before, faults)


def judge(suite: Suite, baseline: Measures | None, **execution: Any) -> list[Check]:
    """Run the suite. A case that seems slower is timed again, and its best time counts.

    Without a `baseline`, the run is its own.
    """
    experiments = {key: one for one in suite.experiments for key in _places(one)}
    if baseline is not None:
        _check_fits(experiments, baseline, suite.baseline)
    measures = _measure(suite.experiments, **execution)
    before = baseline or measures
    for _ in range(_RETIMINGS):
        slow = {k.case: experiments[k] for k in measures if _is_slow(measures[k], before[k], suite)}
        if not slow:
            break
        for key, again in _measure(list(slow.values()), **execution | {"journal": None}).items():
            if again.time < measures[key].time:
                measures[key] = measures[key]._replace(time=again.time, seconds=again.seconds)
    return [_check(key, measures[key], before[key], one, suite) for key, one in experiments.items()]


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
