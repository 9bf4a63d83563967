import ast
import importlib
import inspect
import pkgutil

import pytest


@pytest.mark.parametrize("name", ["fastimpute", "fastimpute.kernels"])
def test_type_checkers_and_dir_see_the_names_that_load_lazily(name):
    package = importlib.import_module(name)
    (guard,) = [n for n in ast.parse(inspect.getsource(package)).body if isinstance(n, ast.If)]
    typed = {
        alias.asname: pkgutil.resolve_name(f"{line.module}.{alias.name}")
        for line in guard.body
        for alias in line.names
    }
    assert typed == {public: getattr(package, public) for public in package.__all__}
    assert {*typed, "__name__"} <= set(dir(package))
