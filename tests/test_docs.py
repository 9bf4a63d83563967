"""Every example in the README and the docs runs, and the pages agree with the code."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastimpute
from fastimpute import samples
from fastimpute.engine.pipeline import SENSOR_STEPS, TABLE_STEPS
from tests.examples import run_examples

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
ENGINEER = DOCS / "guides" / "engineer.md"
RUNNABLE = re.compile(r"^(```python|fastimpute )", re.MULTILINE)

pytestmark = pytest.mark.filterwarnings("ignore::fastimpute.FillWarning")


def text_of(page):
    return page.read_text(encoding="utf-8")


def write_samples(folder):
    fibre = samples.fibre()
    samples.dam(gaps=True).to_csv(folder / "dam.csv")
    fibre.mask(np.random.default_rng(0).random(fibre.shape) < 0.1).to_csv(folder / "fibre.csv")


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page != ENGINEER and RUNNABLE.search(text_of(page))],
    ids=lambda page: page.stem,
)
def test_examples_run(page, tmp_path):
    write_samples(tmp_path)
    run_examples(page, tmp_path)


def test_the_engineers_guide_goes_as_it_says(tmp_path):
    names = run_examples(ENGINEER, tmp_path)
    faults = pd.read_csv(tmp_path / "faults.csv")
    assert faults[["sensor", "fault"]].to_numpy().tolist() == [["PL1", "spike"], ["PZ1", "drift"]]

    november = pd.read_excel(tmp_path / "november.xlsx", "Filled", index_col=0, engine="calamine")
    december = pd.read_excel(tmp_path / "december.xlsx", "Filled", index_col=0, engine="calamine")
    assert len(december) == len(november) + 31
    pd.testing.assert_frame_equal(december.iloc[: len(november)], november)

    parts = names["result"].explain("PL1", names["first_gap"])
    assert parts["contribution"].sum() == pytest.approx(november.loc[names["first_gap"], "PL1"])


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)", text_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"


def test_the_api_page_is_current():
    written = runpy.run_path(str(ROOT / "scripts" / "api-page"))["page"]()
    assert text_of(DOCS / "api.md") == written, "Run scripts/api-page."
    public = set(fastimpute.__all__) - {"samples"}
    assert [name for name in public if not re.search(rf"\b{name}\b", written)] == []


def test_the_map_of_the_code_lists_the_steps_in_order():
    listed = re.findall(r"^\d+\. `(\w+)`", text_of(DOCS / "code-map.md"), re.MULTILINE)
    assert listed == [step.__name__ for step in (*TABLE_STEPS, *SENSOR_STEPS)]


def test_the_module_is_a_command_too():
    done = subprocess.run([sys.executable, "-m", "fastimpute", "--version"], capture_output=True)
    assert done.stdout.startswith(b"fastimpute 0.")
