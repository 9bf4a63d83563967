import openpyxl
import pytest

from fastimpute.files.reading import read_file


@pytest.fixture
def saved(tmp_path):
    """Save text or bytes exactly as given, and return the path."""

    def save(content, name="table.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return save


@pytest.fixture
def reading(saved):
    return lambda text, **options: read_file(saved(text), **options)


@pytest.fixture
def read(reading):
    return lambda text, **options: reading(text, **options).table


@pytest.fixture
def workbook(tmp_path):
    """Save a workbook from sheet name -> rows. `edit` may change its first sheet."""

    def save(edit=None, **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        if edit:
            edit(book.worksheets[0])
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return save
