"""The size limits of reading. Each is checked before the memory is asked for."""

FILE_BYTES = 2_000_000_000
LINE_CHARACTERS = 16_000_000
COLUMNS = 500_000
CELLS = 250_000_000
UNPACKED_BYTES = 800_000_000
SHEET_CELLS = 20_000_000
# A table that `every` or a long layout spreads out is mostly gaps, each of which gets a fill.
SPREAD_CELLS = 60_000_000


def check_shape(rows: float, columns: int, limit: int, what: str, remedy: str) -> None:
    """Refuse a table past `limit` cells. `what` leads up to its shape, as in "It has"."""
    if columns > COLUMNS:
        raise ValueError(f"{what} {columns:,} columns, past the limit of {COLUMNS:,}. {remedy}")
    if rows * columns > limit:
        raise ValueError(
            f"{what} {rows:,.0f} rows of {columns:,} columns, past the limit of {limit:,} cells. "
            + remedy
        )
