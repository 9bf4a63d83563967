"""Notes and errors that name an option, so that Python shows keywords and the command flags."""

import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

_FLAGS = {"n_imputations": "imputations", "n_jobs": "jobs", "random_state": "seed", "kinds": "kind"}
_NAME = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\b\d+"""


class Option(NamedTuple):
    """An option by its keyword, and a value to suggest (`...` for none)."""

    name: str
    value: Any = ...

    @property
    def keyword(self) -> str:
        return self.name if self.value is ... else f"{self.name}={self.value!r}"

    @property
    def flag(self) -> str:
        flag, value = "--" + _FLAGS.get(self.name, self.name).replace("_", "-"), self.value
        if value is ... or value is True:
            return flag
        if isinstance(value, Mapping):
            return " ".join(f"{flag} {shlex.quote(f'{k}={_typed(v)}')}" for k, v in value.items())
        return f"--no-{flag[2:]}" if value is False else f"{flag} {shlex.quote(_typed(value))}"


def _typed(value: Any) -> str:
    if isinstance(value, tuple):
        return ":".join("" if end is None else str(end) for end in value)
    return (",".join(map(str, value)) or "none") if isinstance(value, list) else str(value)


class Message(str):
    """Text with options in it. As a string it has their keywords.

    >>> advice = Message("Pass ", Option("missing", [0]), ".")
    >>> advice, with_flags(ValueError(advice))
    ('Pass missing=[0].', 'Pass --missing 0.')
    """

    parts: tuple[str | Option, ...]

    def __new__(cls, *parts: str | Option) -> Self:
        text = "".join(part.keyword if isinstance(part, Option) else part for part in parts)
        message = super().__new__(cls, text)
        message.parts = parts
        return message

    def __reduce__(self) -> tuple[Any, ...]:
        return Message, self.parts


def some_of(names: Sequence[Any], most: int | None = 5) -> str:
    """
    >>> some_of(["a", "b", "c"], most=2)
    "'a', 'b' and 1 more"
    """
    rest = f" and {len(names) - most:,} more" if most and len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + rest


def shortened(note: str, most: int = 5) -> str:
    """A note lists every name, for reports. This cuts its lists for a terminal.

    >>> shortened("Faults in 'a', 'b, c', 'd' and so on.", most=2)
    "Faults in 'a', 'b, c' and 1 more and so on."
    """

    def cut(found: re.Match[str]) -> str:
        names = re.findall(_NAME, found[0])
        return f"{', '.join(names[:most])} and {len(names) - most:,} more"

    short, cuts = re.subn(f"(?:{_NAME})(?:, (?:{_NAME})){{{most},}}", cut, note)
    if cuts and isinstance(note, Message):
        return Message(*(p if isinstance(p, Option) else shortened(p, most) for p in note.parts))
    return short if cuts else note


def with_flags(said: object) -> str:
    """A note or an error as the command line words it."""
    if isinstance(said, Exception) and len(said.args) == 1 and isinstance(said.args[0], Message):
        said = said.args[0]
    if not isinstance(said, Message):
        return str(said)
    return "".join(p.flag if isinstance(p, Option) else with_flags(p) for p in said.parts)
