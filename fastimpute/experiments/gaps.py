"""The description of a kind of gap: its pattern, its sensors and its mechanism."""

import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any

from fastimpute.experiments.specs import parse_spec
from fastimpute.lazy import lookup
from fastimpute.messages import Message, Option
from fastimpute.options import check_count

PATTERNS = {
    "points": "fastimpute.experiments.patterns:Points",
    "runs": "fastimpute.experiments.patterns:Runs",
    "mixed": "fastimpute.experiments.patterns:Mixed",
    "block": "fastimpute.experiments.patterns:Block",
    "blackout": "fastimpute.experiments.outages:Blackout",
    "copy": "fastimpute.experiments.outages:Copy",
}
MECHANISMS = ("mcar", "mar", "mnar")


def _length_range(length: Any) -> tuple[int, int]:
    ends = length
    if isinstance(length, Integral):
        ends = (length, length)
    elif isinstance(length, str) and (match := re.fullmatch(r"(\d+)(?:-(\d+))?", length.strip())):
        ends = (int(match[1]), int(match[2] or match[1]))
    is_pair = isinstance(ends, tuple | list) and len(ends) == 2
    if not (is_pair and all(isinstance(end, Integral) for end in ends) and 1 <= ends[0] <= ends[1]):
        raise ValueError(
            Message(
                Option("length"), f" must be a count like 5 or a range like 3-5, not {length!r}."
            )
        )
    return int(ends[0]), int(ends[1])


@dataclass(frozen=True)
class Gaps:
    """Which readings an experiment hides.

    Parameters
    ----------
    pattern : "points", "runs", "mixed", "block", "blackout" or "copy"
    length : int or (shortest, longest), optional
        Readings in a run; 3 to 10 by default. For "runs", "mixed" and "blackout".
    concentrate : bool or int
        Put all the gaps in a few sensors, or in this many, drawn anew for each mask.
    mechanism : "mcar", "mar" or "mnar"
        Completely at random; likelier where the column `given` is extreme; or where the
        sensor's own value is, as when it goes out of range.
    given : column label, optional
        For "mar", which it implies. It is never hidden. By default the first numeric driver,
        or else the first sensor.
    side : "high" or "low"
        The extreme that loses readings.

    >>> Gaps("runs", length=(3, 5), concentrate=True).label
    'runs:length=3-5:concentrate=true'
    """

    pattern: str = "points"
    length: Any = None
    concentrate: bool | int = False
    mechanism: str = "mcar"
    given: Hashable = None
    side: str = "high"

    def __post_init__(self) -> None:
        kind = lookup(PATTERNS, str(self.pattern), "pattern")
        if self.length is not None:
            if not kind.has_length:
                raise ValueError(f"The pattern {self.pattern!r} takes no length.")
            object.__setattr__(self, "length", _length_range(self.length))
        if not isinstance(self.concentrate, bool):
            check_count("concentrate", self.concentrate)
        if self.given is not None and self.mechanism == "mcar":
            object.__setattr__(self, "mechanism", "mar")
        if self.mechanism not in MECHANISMS:
            raise ValueError(
                f"Unknown mechanism {self.mechanism!r}. Choose from: {', '.join(MECHANISMS)}."
            )
        if self.given is not None and self.mechanism != "mar":
            raise ValueError(
                Message(Option("given"), " goes with ", Option("mechanism", "mar"), " only.")
            )
        if self.side not in ("high", "low"):
            raise ValueError(f"side must be 'high' or 'low', not {self.side!r}.")

    @property
    def label(self) -> str:
        """The spec that names these gaps in results."""
        parts = [self.pattern]
        for option in fields(self)[1:]:
            value = getattr(self, option.name)
            if value is option.default or (isinstance(value, str) and value == option.default):
                continue
            if option.name == "length":
                value = "-".join(map(str, dict.fromkeys(value)))
            parts.append(f"{option.name}={'true' if value is True else value}")
        return ":".join(parts)


def as_gaps(given: "Gaps | str | Mapping[str, Any]", /, **defaults: Any) -> Gaps:
    """Read a spec or a mapping. `defaults` fill the options that it leaves out and can take."""
    if isinstance(given, Gaps):
        return given
    if isinstance(given, Mapping):
        options = dict(given)
    else:
        pattern, options = parse_spec(str(given))
        options["pattern"] = pattern.lower()
    known = [option.name for option in fields(Gaps)]
    for name in options.keys() - set(known):
        raise ValueError(f"A pattern has no option {name!r}. It has: {', '.join(known[1:])}.")
    if not lookup(PATTERNS, str(options.get("pattern", "points")), "pattern").has_length:
        defaults.pop("length", None)
    return Gaps(**defaults | options)
