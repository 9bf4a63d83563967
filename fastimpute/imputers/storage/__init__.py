"""Model files, which hold names, versions and arrays, and run no code when loaded.

`archive` is the file, `values` its JSON, `states` the way between that and a fitted imputer,
`declarations` and `checks` what an imputer's annotations promise, and `format1` the migration.
"""

from fastimpute.imputers.storage.errors import (
    DamagedFileError,
    ForeignFileError,
    ModelFileError,
    NewerFormatError,
)
from fastimpute.imputers.storage.model_files import FORMAT_VERSION, load, save

__all__ = [
    "FORMAT_VERSION",
    "DamagedFileError",
    "ForeignFileError",
    "ModelFileError",
    "NewerFormatError",
    "load",
    "save",
]
