"""Run a suite and judge it against its baseline."""

import json
import math
import re
from dataclasses import dataclass
from typing import Any

from fastimpute.experiments.baselines import Key, Measure, Measures, measure, protocol_of
from fastimpute.experiments.comparison import run_plans
from fastimpute.experiments.fingerprints import code_version
from fastimpute.experiments.metrics import sign_of
from fastimpute.experiments.runner import Plan
from fastimpute.experiments.suite import Suite
from fastimpute.experiments.tabulation import case_labels

_ROUNDING = 1e-9
_LEAST_SECONDS = 0.001  # shorter times are mostly noise


@dataclass(frozen=True)
class Finding:
    """One line of the verdict. It passes if it has no `faults`."""

    key: Key
    metric: str
    now: Measure
    before: Measure
    faults: list[str]


def measure_plans(plans: list[Plan], **execution: Any) -> Measures:
    """Run plans of a suite. `execution` goes to `run_plans`."""
    measures: Measures = {}
    for plan, comparison in zip(plans, run_plans(plans, **execution), strict=True):
        measures |= measure(plan, comparison)
    return measures


def _keys(plan: Plan) -> list[Key]:
    return [Key(*case, one.name) for case in case_labels(plan) for one in plan.contenders[:-1]]


def check_baseline_fits(suite: Suite, baseline: Measures) -> None:
    """A case that only one side has would pass unjudged, so it is refused."""
    protocols = {key: protocol_of(plan) for plan in suite.plans for key in _keys(plan)}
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
    return now.time > before.time * (1 + suite.time) and now.seconds > _LEAST_SECONDS


def _faults(now: Measure, before: Measure, metric: str, suite: Suite) -> list[str]:
    faults = [f"failed: {now.failure}"] if now.failure else []
    # R² is judged by what it leaves unexplained.
    loss, old = (m.error if sign_of(metric) > 0 else 1 - m.error for m in (now, before))
    if not loss <= old + abs(old) * (suite.error + _ROUNDING) + _ROUNDING * (metric == "nrmse"):
        change = f"{metric} went from {before.error:.4g} to {now.error:.4g}"
        faults.append(f"{change}, past the tolerance of {100 * suite.error:g}%")
    if _is_slow(now, before, suite):
        change = f"relative time went from {before.time:.3g} to {now.time:.3g}"
        faults.append(f"{change}, past the tolerance of {100 * suite.time:g}%")
    if faults and now.data != before.data:
        faults.append("the table is not the baseline's")
    return faults


def assess(suite: Suite, measures: Measures, baseline: Measures) -> list[Finding]:
    found = []
    for plan in suite.plans:
        for key in _keys(plan):
            now, before = measures[key], baseline[key]
            faults = _faults(now, before, plan.metric, suite)
            found.append(Finding(key, plan.metric, now, before, faults))
    return found


def judge(suite: Suite, baseline: Measures, **execution: Any) -> list[Finding]:
    """Run the suite. A case that seems slower is timed again, and its better time counts."""
    check_baseline_fits(suite, baseline)
    measures = measure_plans(suite.plans, **execution)
    slow = {key.case for key, now in measures.items() if _is_slow(now, baseline[key], suite)}
    if plans := [plan for plan in suite.plans if plan.subjects[0].name in slow]:
        for key, again in measure_plans(plans, **execution | {"journal": None}).items():
            if again.time < measures[key].time:
                measures[key] = measures[key]._replace(time=again.time, seconds=again.seconds)
    return assess(suite, measures, baseline)


def as_json(findings: list[Finding]) -> str:
    def number(value: float) -> float | None:
        return value if math.isfinite(value) else None

    cases = [
        finding.key._asdict()
        | {
            "metric": finding.metric,
            "error": number(finding.now.error),
            "baseline_error": finding.before.error,
            "relative_time": number(finding.now.time),
            "baseline_relative_time": finding.before.time,
            "seconds": number(finding.now.seconds),
            "passed": not finding.faults,
            "faults": finding.faults,
        }
        for finding in findings
    ]
    passed = all(case["passed"] for case in cases)
    content = {"version": 1, "passed": passed, "code": code_version(), "cases": cases}
    return json.dumps(content, indent=1) + "\n"


def markdown_text(text: object) -> str:
    """Text that Markdown shows as it is, on one line."""
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(str(text).split()))


def _change(now: float, before: float) -> str:
    return f"{now:.4g} ({(now - before) / abs(before):+.1%})" if before else f"{now:.4g}"


def headline(findings: list[Finding]) -> str:
    failed = sum(bool(finding.faults) for finding in findings)
    if failed:
        return f"{failed} of {len(findings)} checks regressed"
    return f"all {len(findings)} checks passed"


def as_markdown(findings: list[Finding]) -> str:
    lines = [
        f"## fastimpute suite: {headline(findings)}",
        "",
        "| Case | Metric | Error (change) | Relative time (change) | Verdict |",
        "| --- | --- | --- | --- | --- |",
    ]
    for finding in sorted(findings, key=lambda finding: not finding.faults):
        now, before, faults = finding.now, finding.before, markdown_text("; ".join(finding.faults))
        cells = [
            markdown_text(finding.key),
            finding.metric,
            _change(now.error, before.error),
            _change(now.time, before.time),
            f"**regressed**: {faults}" if faults else "passed",
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"
