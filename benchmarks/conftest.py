"""Fixtures that time work beside its peers, and collect the figures for the docs."""

import json
from pathlib import Path

import pytest
from threadpoolctl import threadpool_limits

from fastimpute.kernels.threads import serial

OURS = "fastimpute"
_records = []


def pytest_addoption(parser):
    parser.addoption("--figures", type=Path, help="write the measured figures to this JSON file")


def pytest_sessionfinish(session):
    if path := session.config.getoption("--figures"):
        path.write_text(json.dumps(_records, indent=1))


def pytest_terminal_summary(terminalreporter):
    ours = {r["work"]: r["seconds"] for r in _records if r.get("side") == OURS}
    for r in (r for r in _records if r.get("side", OURS) != OURS and r["work"] in ours):
        ratio = r["seconds"] / ours[r["work"]]
        verdict = (
            f" (target {r['target']:g}: {'met' if ratio >= r['target'] else 'MISSED'})"
            if r["target"]
            else ""
        )
        terminalreporter.write_line(f"{ratio:.3g}× {r['side']}{verdict}: {r['work']}")


@pytest.fixture
def race(benchmark, request):
    """Time one side of some work, warm and on one thread. Our side is named "fastimpute".

    A peer's `target` and `aim` are the ratios to reach against it. Slow work takes `rounds`,
    and may `warm_up` on a smaller job.
    Work timed elsewhere (in R) or on a sample returns its own seconds and sets `self_timed`.
    """

    def run(
        work, side, call, *, target=None, aim=None, rounds=None, self_timed=False, warm_up=None
    ):
        if side != OURS and request.config.getoption("benchmark_compare_fail"):
            pytest.skip("a gate judges only our side")
        benchmark.group = work
        own_times = []
        timed = (lambda: own_times.append(call())) if self_timed else call
        with threadpool_limits(1), serial():
            if side == OURS or warm_up or not self_timed:
                (warm_up or call)()
            if rounds is None:
                benchmark(timed)
            else:
                benchmark.pedantic(timed, rounds=rounds)
        if benchmark.stats is not None:
            seconds = min(own_times) if self_timed else benchmark.stats.stats.min
            _records.append(
                {
                    "section": request.path.stem,
                    "work": work,
                    "side": side,
                    "seconds": seconds,
                    "runs": benchmark.stats.stats.rounds,
                    "target": target,
                    "aim": aim,
                }
            )

    return run


@pytest.fixture
def figure(request):
    """Record a figure that is no ratio to a peer, such as peak memory. All three are text."""

    def record(measure, value, target=""):
        print(f"\n{measure}: {value} (target: {target or 'none'})")
        _records.append(
            {"section": request.path.stem, "measure": measure, "value": value, "target": target}
        )

    return record
