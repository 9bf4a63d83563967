"""From a file's cells to a table: the header, numbers, dates, the axis and the layout."""
