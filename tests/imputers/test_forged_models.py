"""No model file, even with a matching checksum, can send a kernel outside its arrays.

scripts/test also runs this with bounds checks compiled in, so that an escape is an error even where
it would not crash. One alteration in eight is tried; FORGE_ONE_IN=1 tries them all.
"""

import itertools
import json
import os

import numpy as np
import pytest

from fastimpute import load
from fastimpute.imputers import storage
from fastimpute.imputers.storage import FORMAT_VERSION, DamagedFileError, ModelFileError
from fastimpute.imputers.storage.archive import Fields, arrays_in, checksum, decode, encode
from fastimpute.imputers.storage.engine_parts import FILLER
from fastimpute.imputers.storage.forms import PART
from tests.stored_models.stored import STORE, can_stream, fitted_rows, given, name_of, table_of

pytestmark = pytest.mark.filterwarnings("ignore")
STRIDE = int(os.environ.get("FORGE_ONE_IN", 8))
OUT_OF_BOUNDS = "index is out of bounds"  # numba's words; NumPy's differ


def resized(array, axis, size):
    return np.take(array, np.arange(size), axis, mode="clip") if array.shape[axis] else array


def altered_array(array):
    for axis, size in enumerate(array.shape):
        for other in {0, size - 1, size + 1} - {-1} if size else ():
            yield f"{other} long in axis {axis}", resized(array, axis, other)
    if not array.size or array.dtype.kind not in "biuf":
        return
    yield "reversed", np.flip(array)
    if array.dtype.kind in "iu":
        yield "one less", array - 1
        ends = np.iinfo(array.dtype)
        values = {ends.min, 0, int(array.max()), min(int(array.max()) + 1, ends.max), ends.max}
    else:
        values = [False, True] if array.dtype == bool else [np.nan, 0, 1e30, -1e30]
    yield from ((f"all {x}", np.full_like(array, x)) for x in values)


def arrays_of(plain):
    parts = plain.values() if isinstance(plain, dict) else plain if isinstance(plain, list) else ()
    own = [plain] if isinstance(plain, np.ndarray) else []
    return own + [array for part in parts for array in arrays_of(part)]


def all_resized(plain, old, new):
    """Arrays that agree with each other, but have a size that the fit never gave them."""
    if isinstance(plain, dict):
        return type(plain)({key: all_resized(part, old, new) for key, part in plain.items()})
    if isinstance(plain, list):
        return [all_resized(part, old, new) for part in plain]
    for axis in np.flatnonzero(np.equal(getattr(plain, "shape", ()), old)):
        plain = resized(plain, axis, new)
    return plain


def alterations(value):
    """Other values of the same type, each with a name for the change."""
    if isinstance(value, np.ndarray):
        yield from altered_array(value)
    elif isinstance(value, bool | np.bool_):
        yield "negated", not value
    elif isinstance(value, int | np.integer):
        yield from ((f"set to {x}", x) for x in {-1, 0, value + 1, 999} - {value})
    elif isinstance(value, float):
        yield from ((f"set to {x}", x) for x in (np.nan, 0.0, -1e30, 1e30))
    elif isinstance(value, list) and value:
        yield from {"shorter": value[:-1], "longer": value + value[-1:]}.items()
    elif isinstance(value, Fields):
        yield "absent", None
        for old in {size for array in arrays_of(value) for size in array.shape} - {0}:
            for new in {0, old - 1, old + 1}:
                yield f"every size of {old} made {new}", all_resized(value, old, new)


def forge(plain, place=""):
    """Alters one value of `plain` at a time, and says which. Of like items, the last will do."""
    keys = list(plain) if isinstance(plain, dict) else range(len(plain))
    if type(plain) is not Fields:
        unlike = {isinstance(plain[key], Fields) and plain[key].get(PART): key for key in keys}
        keys = unlike.values()
    for key in keys:
        value = plain[key]
        for change, plain[key] in alterations(value):
            yield f"{place}.{key}: {change}"
        plain[key] = value
        if isinstance(value, dict | list):
            yield from forge(value, f"{place}.{key}")


def write(path, version, tree, **arrays):
    manifest = np.frombuffer(json.dumps({"written_by": "0", "model": tree}).encode(), np.uint8)
    signed = {"manifest": manifest, "checksum": checksum([manifest, *arrays.values()])}
    np.savez(path, fastimpute_format_version=version, **signed, **arrays)


def forged_files(fixture, path):
    plain = FILLER.write(storage.load(fixture))
    for change in itertools.islice(forge(plain), 0, None, STRIDE):
        tree, data = encode(plain)
        write(path, FORMAT_VERSION, tree, data=data)
        yield change


def forged_files_of_format_2(fixture, path):
    with np.load(fixture) as file:
        plain = decode(json.loads(file["manifest"].tobytes())["model"], arrays_in(file["data"]))
    for change in itertools.islice(forge(plain), 0, None, STRIDE**2):
        tree, data = encode(plain)
        write(path, 2, tree, data=data)
        yield change


def forged_files_of_format_1(fixture, path):
    with np.load(fixture) as file:
        tree = json.loads(file["manifest"].tobytes())["model"]
        arrays = Fields({name: file[name] for name in file if name.startswith("array_")})
    for change in itertools.islice(forge(arrays), 0, None, STRIDE**2):
        write(path, 1, tree, **arrays)
        yield change


def outcome(path, table):
    """Any error in Python is safe: it is a kernel that cannot tell where an array ends."""
    try:
        model = load(path)
        model.impute(given(table))
        if can_stream(model, table):
            stream = model.stream()
            for row in range(min(len(table), 4)):
                stream.push(table.iloc[row])
    except Exception as error:
        is_refusal = isinstance(error, ModelFileError)
        return "escaped" if OUT_OF_BOUNDS in str(error) else "refused" if is_refusal else "failed"
    return "filled"


SINCE_FORMAT_2 = sorted(STORE.glob("format[2-9]/*.npz"))
FORGERIES = [
    *((fixture, forged_files) for fixture in SINCE_FORMAT_2),
    *((fixture, forged_files_of_format_2) for fixture in sorted(STORE.glob("format2/*.npz"))),
    *((fixture, forged_files_of_format_1) for fixture in sorted(STORE.glob("format1/*.npz"))),
]


@pytest.mark.parametrize(
    ("fixture", "forged"), FORGERIES, ids=lambda x: x.__name__ if callable(x) else name_of(x)
)
def test_an_altered_model_is_refused_or_stays_inside_its_arrays(fixture, forged, tmp_path):
    table, path = table_of(fixture), tmp_path / "forged.npz"
    later = table.iloc[fitted_rows(table) :][:40]
    assert outcome(fixture, later) == "filled"
    outcomes = {change: outcome(path, later) for change in forged(fixture, path)}
    assert [change for change in outcomes if outcomes[change] == "escaped"] == []


@pytest.mark.parametrize("fixture", SINCE_FORMAT_2, ids=name_of)
def test_a_far_negative_integer_in_any_array_is_refused(fixture, tmp_path):
    plain, path = FILLER.write(storage.load(fixture)), tmp_path / "forged.npz"
    integers = [array for array in arrays_of(plain) if array.dtype.kind == "i" and array.size]
    for array in {(array.dtype, array.shape): array for array in integers}.values():
        last, array.flat[-1] = array.flat[-1], np.iinfo(array.dtype).min
        tree, data = encode(plain)
        write(path, FORMAT_VERSION, tree, data=data)
        with pytest.raises(DamagedFileError, match="is outside"):
            load(path)
        array.flat[-1] = last
    assert integers
