"""What we use of numba beyond its public API. A new release of numba must pass this first."""

import json
import operator
import re
import tomllib
from pathlib import Path

import numba
import numpy as np
import pytest
from packaging.requirements import Requirement

import fastimpute
from fastimpute.kernels import numba_internals
from fastimpute.kernels.pls import PLSFit, add_fold_grams

PACKAGE = Path(fastimpute.__file__).parent
OF_NUMBA = [
    "core.caching.FunctionCache",
    "core.caching.NullCache",
    "core.compiler.CompileResult._rebuild",
    "core.compiler.CompileResult._reduce",
    "core.codegen.CPUCodegen.magic_tuple",
    "core.runtime.rtsys.initialize",
    "misc.appdirs.user_cache_dir",
    "core.cgutils.get_item_pointer",
    "core.cgutils.unpack_tuple",
    "core.event.Listener",
    "core.event.install_listener",
    "core.base.BaseContext.make_array",
    "types.BaseTuple.from_types",
    "types.NumPyRandomGeneratorType",
]
OF_A_KERNEL = ["_cache.load_overload", "stats.cache_path", "py_func"]
OPTIONS = ["no_cfunc_wrapper", "no_cpython_wrapper"]


@pytest.mark.parametrize("name", OF_NUMBA + OF_A_KERNEL)
def test_numba_still_has_it(name):
    operator.attrgetter(name)(numba if name in OF_NUMBA else add_fold_grams)


def test_numba_still_takes_the_options():
    options = numba_internals.NO_C_ENTRY | numba_internals.NO_PYTHON_ENTRY
    assert list(options) == OPTIONS
    inner = numba.njit(**options)(lambda x: x + 1)
    assert numba.njit(lambda x: inner(x))(1) == 2


def test_argument_types_survive_json():
    fit = PLSFit(np.zeros(2), 0.0, 1, np.zeros((2, 2), np.float32))
    kind = numba.typeof((fit, True, np.random.default_rng()))
    assert numba_internals.type_of(json.loads(json.dumps(numba_internals.described(kind)))) == kind


def test_no_other_file_uses_them():
    names = [name.rpartition(".")[2] for name in OF_NUMBA if "rtsys" not in name] + OPTIONS
    private = re.compile(
        r"\b(?:" + "|".join([r"numba\.core", "cache_path", "py_func", *names]) + r")\b"
    )
    users = [path.name for path in PACKAGE.rglob("*.py") if private.search(path.read_text("utf-8"))]
    assert users == ["numba_internals.py"]


def test_numba_is_capped():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
    needs = {need.name: need for need in map(Requirement, project["project"]["dependencies"])}
    assert any(limit.operator == "<" for limit in needs["numba"].specifier)
    assert numba.__version__ in needs["numba"].specifier
