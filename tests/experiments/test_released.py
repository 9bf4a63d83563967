"""What users keep from version 0.2.0: their seeds, baselines and journals. It made these values."""

import hashlib
from pathlib import Path

import pandas as pd
import pytest

from fastimpute import compare, read_table, samples
from fastimpute.experiments import gate, make_mask
from fastimpute.experiments.journal import open_journal
from fastimpute.experiments.suite import load_suite

RELEASED = Path(__file__).with_name("released")
DAM = samples.dam(days=300, sensors=6, gaps=True)
CODED = DAM.copy()
CODED.iloc[5:9, 0] = -9999
SITES = {f"s{k}": samples.dam(k, days=80, sensors=3, gaps=True) for k in range(4)}
TABLES = {
    "dam": DAM,
    "coded": CODED.sample(frac=1, random_state=0),
    "sites": pd.concat(SITES, names=["site"]),
    "station": samples.station(days=30, gaps=True, faults=True),
    "outburst": samples.outburst(gaps=True),
}


@pytest.mark.parametrize(
    ("table", "pattern", "digest"),
    [
        ("dam", "points", "baafa15dad196caf"),
        ("dam", "runs:mechanism=mar", "aba6616769144c02"),
        ("dam", "mixed:concentrate=true", "829efdde8fd510f8"),
        ("dam", "blackout", "879cb56a713baea9"),
        ("dam", "copy", "0c993738e31bbce5"),
        ("dam", "copy:mechanism=mnar:side=low", "8f86283156f102a4"),
        ("sites", "block", "92f51c8069a65efb"),
        ("sites", "copy", "d9db39b3a8d74823"),
        ("station", "runs", "13c696b739151013"),
        ("coded", "points", "ddea19cf2fd27643"),
        ("outburst", "copy", "dacbb22dec21f512"),
    ],
)
def test_a_seed_hides_the_same_cells(table, pattern, digest):
    mask = make_mask(TABLES[table], pattern, 0.3, seed=3, run=1)
    assert hashlib.sha256(mask.tobytes()).hexdigest()[:16] == digest


def test_a_baseline_still_fits_its_suite():
    suite = load_suite(RELEASED / "suite.toml", read_table)
    checks = gate.judge(suite, gate.load_baseline(suite.baseline))
    assert len(checks) == 2
    for check in checks:
        assert not check.faults
        assert check.now.data == check.before.data
        assert check.now.error == pytest.approx(check.before.error, rel=1e-9)


def test_a_journal_opens_and_keeps_its_runs_beside_those_of_newer_code(tmp_path):
    path = tmp_path / "runs.journal"
    path.write_text((RELEASED / "runs.txt").read_text(), newline="\n")
    compare(samples.fibre(), ["mean"], runs=2, journal=path)
    with open_journal(path) as journal:
        scores = [values[:-2] for _, _, values, _ in journal.entries()]  # without the times
    assert len(scores) == 4
    for old, new in zip(scores[:2], scores[2:], strict=True):
        assert new == pytest.approx(old, nan_ok=True)
