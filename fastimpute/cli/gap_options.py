"""The options of `compare` that say which readings to hide."""

from typing import Annotated, Any

from fastimpute.cli.experiment_io import option


def _gap_option(metavar: str, help: str) -> Any:
    return option(panel="Gaps", metavar=metavar, help=help)


Patterns = Annotated[
    list[str] | None,
    _gap_option(
        "A,B", "points (the default), runs, mixed, block, blackout, copy or module.function."
    ),
]
Rates = Annotated[
    list[str] | None, _gap_option("A,B", "Shares of the readings to hide; 0.1 by default.")
]
Length = Annotated[
    str | None, _gap_option("N", "Readings in a run, such as 5 or 3-10 (the default).")
]
Concentrate = Annotated[
    str | None, _gap_option("N", "Put all the gaps in this many sensors, or in a 'few'.")
]
Mechanism = Annotated[
    str | None,
    _gap_option("NAME", "mcar (at random), mar (by another column) or mnar (out of range)."),
]
Given = Annotated[str | None, _gap_option("COLUMN", "The other column, for mar.")]
Hide = Annotated[list[str] | None, _gap_option("A,B", "Hide only these sensors or labels.")]


def rate_of(text: str) -> Any:
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        return text


def patterns_of(specs: list[str], **options: Any) -> list[Any]:
    """Apply the `options` that were given to each of our own patterns."""
    from fastimpute.experiments.masking import names_own_mask
    from fastimpute.experiments.patterns import as_gaps
    from fastimpute.experiments.specs import plain_value

    if (few := options["concentrate"]) is not None:
        options["concentrate"] = True if few == "few" else plain_value(few)
    options = {name: value for name, value in options.items() if value is not None}
    patterns = [spec if names_own_mask(spec) else as_gaps(spec, **options) for spec in specs]
    if "length" in options and not any(getattr(gaps, "length", None) for gaps in patterns):
        raise ValueError("--length needs a pattern with runs: runs, mixed or blackout.")
    return patterns
