"""Put measured tables between the markers of a docs page."""

import re
from pathlib import Path

from fastimpute.atomic import atomic_path
from fastimpute.experiments.results import markdown_text

DOCS = Path(__file__).resolve().parents[1] / "docs"


def markdown(table):
    def cell(value):
        return f"{value:.3g}" if isinstance(value, float) else markdown_text(value)

    rows = [map(cell, table), ["---"] * table.shape[1]]
    rows += [map(cell, row) for row in table.itertuples(index=False)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def rewrite(page, name, text):
    """Replace what stands between `<!-- name -->` and the next `<!-- end -->`."""
    marked = rf"(?s)(<!-- {name} -->\n).*?(<!-- end -->)"
    before, opening, closing, after = re.split(marked, (DOCS / page).read_text(encoding="utf-8"))
    with atomic_path(DOCS / page) as draft:
        draft.write_text(f"{before}{opening}{text}\n{closing}{after}", encoding="utf-8")
