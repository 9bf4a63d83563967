"""Run a suite and judge it against its baseline."""

import itertools
import json
import math
from dataclasses import dataclass
from typing import Any

import pandas as pd

from fastimpute.experiments.baselines import CLOCK, Key, Measure, Measures, measure, protocol_of
from fastimpute.experiments.comparison import run_experiments
from fastimpute.experiments.experiment import Experiment
from fastimpute.experiments.fingerprints import code_version
from fastimpute.experiments.suite import Suite
from fastimpute.experiments.tabulation import runs_table
from fastimpute.experiments.typesetting import markdown_text

_ROUNDING = 1e-9
_LEAST_GROWTH = 0.0005  # seconds, about what it costs a run to refill caches that other work used
# A quick case is repeated up to this many timings, of which a quarter must be undisturbed.
_TIMINGS, _EXTRA_SECONDS = 20, 3.0
_RETIMINGS = 2  # of a case that seems slower


@dataclass(frozen=True)
class Check:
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
    return [
        Key(*case, one.name) for case in experiment.case_labels for one in experiment.methods[:-1]
    ]


def check_baseline_fits(suite: Suite, baseline: Measures) -> None:
    """A case that only one side has would pass unjudged, so it is refused."""
    protocols = {
        key: protocol_of(experiment)
        for experiment in suite.experiments
        for key in _keys(experiment)
    }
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


def _faults(now: Measure, before: Measure, experiment: Experiment, suite: Suite) -> list[str]:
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
    return faults


def assess(suite: Suite, measures: Measures, baseline: Measures) -> list[Check]:
    found = []
    for experiment in suite.experiments:
        for key in _keys(experiment):
            now, before = measures[key], baseline[key]
            faults = _faults(now, before, experiment, suite)
            found.append(Check(key, experiment.metric, now, before, faults))
    return found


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
        check.key._asdict()
        | {
            "metric": check.metric,
            "error": number(check.now.error),
            "baseline_error": check.before.error,
            "relative_time": number(check.now.time),
            "baseline_relative_time": check.before.time,
            "seconds": number(check.now.seconds),
            "passed": not check.faults,
            "faults": check.faults,
        }
        for check in checks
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
    for check in sorted(checks, key=lambda check: not check.faults):
        now, before, faults = check.now, check.before, markdown_text("; ".join(check.faults))
        cells = [
            markdown_text(check.key),
            check.metric,
            _change(now.error, before.error),
            _change(now.time, before.time),
            f"**regressed**: {faults}" if faults else "passed",
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"
