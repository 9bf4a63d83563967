"""Write the figures of a benchmark run, saved by `--figures FILE`, into docs/performance.md."""

import json
import sys
from pathlib import Path

import pandas as pd

from benchmarks.pages import markdown, rewrite

OURS = "fastimpute"


def duration(seconds):
    unit, size = next(pair for pair in (("s", 1), ("ms", 1e-3), ("µs", 0)) if seconds >= pair[1])
    return f"{seconds:,.0f} s" if seconds >= 999 else f"{seconds / (size or 1e-6):.3g} {unit}"


def times(ratio):
    return f"{ratio:,.0f}×" if ratio >= 100 else f"{ratio:.3g}×"


def section(records):
    ours = {r["work"]: r["seconds"] for r in records if r.get("side") == OURS}
    races = [
        {
            "Work": r["work"],
            "Peer": r["side"],
            "Its time": duration(r["seconds"]),
            "Ours": duration(ours[r["work"]]),
            "Faster by": times(r["seconds"] / ours[r["work"]]),
            "Runs": f"{r['runs']:,}",
        }
        for r in records
        if r.get("side", OURS) != OURS and r["work"] in ours
    ]
    figures = [{"Measure": r["measure"], "Result": r["value"]} for r in records if "measure" in r]
    return "\n\n".join(markdown(pd.DataFrame(rows)) for rows in (races, figures) if rows)


if __name__ == "__main__":
    records = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    for name in dict.fromkeys(record["section"] for record in records):
        rewrite("performance.md", name, section([r for r in records if r["section"] == name]))
