"""Day, month or year first: settled by the cells where they can settle it, and never guessed."""

from collections.abc import Callable

import numpy as np

from fastimpute.files.parsing.date_spellings import DateParts
from fastimpute.files.wording import refusal
from fastimpute.messages import Message, Option

# Where the year, the month and the day stand among the three numbers.
ORDERS = {"dmy": (2, 1, 0), "mdy": (2, 0, 1), "ymd": (0, 1, 2)}
ORDER_NAMES = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_YEARS = range(1700, 2250)
_MONTH_STARTS = np.arange(f"{_YEARS[0]}-01", f"{_YEARS[-1] + 1}-02", dtype="M8[M]").astype("M8[D]")


def calendar_days(year: np.ndarray, month: np.ndarray, day: np.ndarray) -> np.ndarray:
    """The dates as datetime64[us], with NaT for those that do not exist."""
    year = year + (year < 100) * 1900 + (year < 69) * 100
    exists = (year >= _YEARS[0]) & (year <= _YEARS[-1]) & (month >= 1) & (month <= 12) & (day >= 1)
    months = ((year - _YEARS[0]) * 12 + month - 1) * exists
    starts = _MONTH_STARTS.view(np.int64)
    days = starts[months] + day - 1
    exists &= days < starts[months + 1]
    return np.where(exists, days * 86_400_000_000, np.iinfo(np.int64).min).view("M8[us]")


def stamps_in(order: str, fields: DateParts) -> np.ndarray:
    """The local times, if the cells whose order is open are in `order`."""
    written = fields[:3]
    parts = (np.where(fields.is_open, written[k], written[j]) for j, k in enumerate(ORDERS[order]))
    stamps = calendar_days(*parts) + fields.microseconds.view("m8[us]")
    stamps[~fields.has_date] = np.datetime64("NaT", "us")
    return stamps


def choose_order(fields: DateParts, quote: Callable[[int], str]) -> tuple[str, str]:
    """The order of the open cells and the reason for it. `quote` shows a cell in a message."""
    stamps = {order: stamps_in(order, fields) for order in ORDERS}
    fails = {order: np.isnat(stamps[order]) & fields.is_open for order in ORDERS}
    hopeless = fails["dmy"] & fails["mdy"] & fails["ymd"]
    possible = [order for order in ORDERS if not (fails[order] & ~hopeless).any()]
    if not possible:
        day_first, month_first = (np.argmax(fails[order] & ~hopeless) for order in ("mdy", "dmy"))
        raise ValueError(
            f"The dates are not all in one order: {quote(int(day_first))} cannot be month first, "
            f"and {quote(int(month_first))} cannot be day first. Correct one of them."
        )
    first = stamps[possible[0]]
    if any(np.isnat(stamps[order]).any() for order in possible):  # the caller names the cell
        return possible[0], ""
    if all((stamps[order] == first).all() for order in possible[1:]):
        return possible[0], "the only order that fits"
    steps = {order: np.diff(stamps[order].view(np.int64)) for order in possible}
    if chosen := _only_unbroken(steps) or _only_sorted(steps):
        return chosen, "the only order in which the rows follow on"
    if "dmy" in possible and (fields.is_dotted & (fields.day > 99))[fields.is_open].all():
        return "dmy", "as dates with dots are"
    row = int(np.argmax(np.any([stamps[order] != first for order in possible], axis=0)))
    choices = [
        Message(", or " * bool(k), Option("dates", o), f" for {stamps[o][row].astype('M8[D]')}")
        for k, o in enumerate(possible)
    ]
    ways = " or ".join(ORDER_NAMES[order] for order in possible)
    raise refusal(f"The dates are ambiguous: {quote(row)} can be read {ways}. Pass ", *choices, ".")


def _only_unbroken(steps: dict[str, np.ndarray]) -> str | None:
    """A logger that runs through midnight goes on to the next day, and not the next month."""
    table = np.abs(list(steps.values()))
    moves, differ = table.all(axis=0), (table != table[0]).any(axis=0)
    if moves.sum() < 3 or not differ.any():
        return None
    jumps = table[:, differ].max(axis=1) / np.median(table[:, moves], axis=1)
    best, second = np.sort(jumps)[:2]
    return list(steps)[int(np.argmin(jumps))] if best <= 3 and second >= 10 * best else None


def _only_sorted(steps: dict[str, np.ndarray]) -> str | None:
    orders = [order for order, step in steps.items() if (step >= 0).all() or (step <= 0).all()]
    return orders[0] if len(orders) == 1 and np.count_nonzero(steps[orders[0]]) >= 5 else None
