from pathlib import Path

import pandas as pd
import pytest

from fastimpute import samples
from fastimpute.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(words):
        with pytest.raises(SystemExit) as end:
            main(["study", "--jobs", "1", *words.split()])
        return end.value.code, *capsys.readouterr()

    return run


def test_a_stand_in_is_labelled_and_gives_tables_figures_and_a_report(run):
    status, out, err = run("outburst --runs 2 -o out --report study.html")
    assert (status, err) == (0, "")
    assert "generated stand-in" in out
    assert out.count("Published:") == out.count("Verdict:") == 3
    assert len(pd.read_csv("out/runs.csv")) == 2 * 3 * 3
    assert len(pd.read_csv("out/claims.csv")) == 3
    assert len(list(Path("out").glob("*.png"))) == 4
    assert "generated stand-in" in Path("study.html").read_text(encoding="utf-8")


def test_a_users_file_in_the_published_order_is_labelled(run):
    table = samples.outburst(records=40, gaps=True)
    table.assign(outcome=table["outcome"].cat.codes).to_csv("mine.csv", index=False)
    status, out, _ = run(
        "outburst mine.csv --label outcome --drop porosity --order published --runs 1"
    )
    assert status == 0
    assert "in the authors' order (mine.csv)" in out
    assert "porosity" not in out


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("fiber", "Unknown study 'fiber'"),
        ("fibre absent.csv", "absent.csv"),
        ("fibre --label x", "no option 'label'"),
        ("fibre --runs 0", "runs must be"),
        ("fibre --missing 0", "none is given"),
        ("fibre --report no/page.html", "no folder"),
        ("outburst --scheduler nowhere", "looks like tcp://"),
    ],
)
def test_bad_input_is_one_line_and_leaves_no_file(run, words, cause):
    status, out, err = run(words)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err
    assert not list(Path().iterdir())
