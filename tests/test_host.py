"""fastimpute as a guest in another program."""

import compileall
import os
import shutil
import signal
import subprocess
import sys
import textwrap
import time
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastimpute
from fastimpute.imputers.estimators import make_imputer
from fastimpute.kernels import numba_internals
from fastimpute.kernels.policy import kernel

PACKAGE = Path(fastimpute.__file__).parent
COMPILED = ["auto", "lssvm", "correlation", "pls", "missforest", "mcmc"]
SMALL_FILL = """
    import fastimpute, numpy
    print(fastimpute.impute(numpy.array([0, numpy.nan, 4]), "linear").filled[1])
"""
NO_CACHE_SETTINGS = {"NUMBA_CACHE_DIR": "", "NUMBA_CACHE_LOCATOR_CLASSES": ""}
posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def start(code, *, folder=None, **environment):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, cwd=folder, env=os.environ | environment, **pipes)


def output(process):
    out, errors = process.communicate(timeout=600)
    assert process.returncode == 0, errors
    return out.strip()


@pytest.mark.parametrize("method", COMPILED)
def test_eight_threads_share_one_fitted_imputer(method):
    table = fastimpute.samples.dam(days=300).iloc[:, :8]
    rng = np.random.default_rng(0)
    batches = [table.mask(rng.random(table.shape) < 0.1) for _ in range(16)]
    imputer = make_imputer(method, random_state=0, n_jobs=2).fit(batches[0])
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(imputer.transform, batches))
    assert_array_equal(together, [imputer.transform(batch) for batch in batches])


@posix
def test_a_fork_after_use_can_fill():
    code = f"""
        import multiprocessing, numpy, fastimpute
        table = fastimpute.samples.dam(days=2100, gaps=True).iloc[:, :6]
        def fill(method):
            rows = table if method == "auto" else table[:300]
            return fastimpute.impute(rows, method, random_state=0, n_jobs=2).filled
        before = [fill(method) for method in {COMPILED}]
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(numpy.all([a.equals(b) for a, b in zip(before, pool.map(fill, {COMPILED}))]))
    """
    assert output(start(code)) == "True"


def test_a_local_cluster_caps_its_workers_and_not_its_caller(tmp_path):
    (tmp_path / "program.py").write_text(
        textwrap.dedent("""
            import fastimpute, distributed
            def threads():
                from fastimpute.kernels import threads
                threads._cores = lambda: 8
                return threads.thread_count()
            if __name__ == "__main__":
                settings = {"n_workers": 1, "dashboard_address": None, "host": "127.0.0.1"}
                with distributed.LocalCluster(**settings) as cluster:
                    print(threads(), cluster.get_client().submit(threads).result())
        """)
    )
    free = {name: value for name, value in os.environ.items() if "NUM_THREADS" not in name}
    command = [sys.executable, tmp_path / "program.py"]
    assert subprocess.check_output(command, env=free, text=True).split() == ["8", "1"]


def test_scipys_blas_is_held_before_it_is_imported():
    code = """
        import sys, threadpoolctl
        from fastimpute.kernels.threads import one_blas_thread
        with one_blas_thread:
            print("scipy.linalg" in sys.modules)
            import scipy.linalg
            print({pool["num_threads"] for pool in threadpoolctl.threadpool_info()})
    """
    assert output(start(code, OPENBLAS_NUM_THREADS="2")).split() == ["False", "{1}"]


def test_a_comparison_of_our_methods_needs_no_scikit_learn():
    code = """
        import sys, fastimpute
        fastimpute.compare(fastimpute.samples.fibre(), ["linear", "pls:max_rounds=1"], runs=2)
        print("sklearn" in sys.modules)
    """
    assert output(start(code)) == "False"


def copy_of_package(folder):
    shutil.copytree(PACKAGE, folder / "fastimpute", ignore=shutil.ignore_patterns("__pycache__"))
    return folder / "fastimpute"


def test_an_install_with_no_writable_cache_folder_still_fills(tmp_path):
    """Files stand where the folders would go, which stops even an administrator."""
    (blocked := copy_of_package(tmp_path) / "kernels" / "__pycache__").touch()
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "LOCALAPPDATA"], str(blocked))
    settings = {"folder": tmp_path, **NO_CACHE_SETTINGS, **homes}
    assert output(start(SMALL_FILL, **settings)) == "2.0"
    assert not list(tmp_path.rglob("*.nbc"))
    refused = start("from fastimpute.cli import main; main(['warmup'])", **settings)
    assert "NUMBA_CACHE_DIR" in refused.communicate()[1]


def test_two_processes_compile_into_one_empty_cache(tmp_path):
    both = [start(SMALL_FILL, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)]
    assert [output(process) for process in both] == ["2.0", "2.0"]
    cached = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nb?")}
    assert cached
    assert output(start(SMALL_FILL, NUMBA_CACHE_DIR=str(tmp_path))) == "2.0"
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nb?")} == cached


@pytest.fixture
def toy(tmp_path, monkeypatch):
    """Loads a new copy of a small kernel, as a new process would, with its cache in tmp_path."""
    monkeypatch.setattr(numba_internals, "cache_folders", lambda: ([tmp_path], tmp_path))

    def load():
        module = types.ModuleType("fastimpute.kernels.policy")
        exec("def double(x):\n    return 2 * x\n", vars(module))
        return kernel()(module.double)

    return load


@pytest.mark.parametrize(
    "damage",
    [lambda old: b"", lambda old: old[:-99], lambda old: old[:999] + old[999:][::-1]],
)
def test_a_damaged_cache_is_rebuilt(toy, tmp_path, damage):
    toy()(1)
    (path,) = tmp_path.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert (second := toy())(2) == 4
    assert not second.stats.cache_hits
    assert (third := toy())(3) == 6
    assert third.stats.cache_hits


def test_cache_files_that_cannot_be_read_or_replaced_are_skipped(toy, tmp_path):
    toy()(1)
    (path,) = tmp_path.iterdir()
    path.unlink()
    path.mkdir()
    assert toy()(2) == 4


def test_a_cache_on_a_full_disk_is_skipped(toy, tmp_path, monkeypatch):
    def refuse(*paths):
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_bytes", refuse)
    assert toy()(1) == 2
    assert not list(tmp_path.iterdir())


def test_each_processor_and_signature_has_a_file(toy, tmp_path, monkeypatch):
    for hits in (0, 2):
        for name in ("one processor", "another"):
            monkeypatch.setattr(numba_internals, "processor", lambda name=name: name)
            double = toy()
            assert (double(1), double(0.25)) == (2, 0.5)
            assert sum(double.stats.cache_hits.values()) == hits
    assert len(list(tmp_path.iterdir())) == 4


COUNTED_FILL = """
    import numpy, fastimpute
    from fastimpute.kernels.numba_internals import watch_compiling
    with watch_compiling((compiled := []).append):
        filled = fastimpute.impute(numpy.array([0, numpy.nan, 4]), "linear").filled
    print(filled[1], any(compiled), fastimpute.__file__)
"""


def test_a_moved_cache_serves_a_zipped_install_from_a_folder_that_is_not_writable(tmp_path):
    output(start(SMALL_FILL, NUMBA_CACHE_DIR=str(tmp_path / "built")))
    moved = (tmp_path / "built").rename(tmp_path / "moved")
    copy_of_package(tmp_path / "source")
    archive = shutil.make_archive(tmp_path / "program", "zip", tmp_path / "source")
    # Permissions do not stop an administrator.
    code = "import os; os.access = lambda *path: False" + textwrap.dedent(COUNTED_FILL)
    settings = {"NUMBA_CACHE_DIR": str(moved), "XDG_CACHE_HOME": str(tmp_path)}
    found = output(start(code, folder=tmp_path, PYTHONPATH=archive, **settings))
    assert found.startswith(f"2.0 False {archive}")


def test_an_install_without_source_fills_and_keeps_its_kernels(tmp_path):
    package = copy_of_package(tmp_path)
    assert compileall.compile_dir(package, quiet=1, legacy=True)
    for source in package.rglob("*.py"):
        source.unlink()
    for compiles in (True, False):
        found = output(start(COUNTED_FILL, folder=tmp_path, **NO_CACHE_SETTINGS))
        assert found == f"2.0 {compiles} {package / '__init__.pyc'}"


def test_the_cache_follows_callees_and_flags_and_nothing_else(tmp_path):
    kernels = copy_of_package(tmp_path) / "kernels"
    (kernels / "series" / "callee.py").write_text("from fastimpute.kernels.threads import chunks\n")
    (kernels / "caller.py").write_text(
        "from fastimpute.kernels.series import callee\n"
        "from fastimpute.kernels.policy import kernel\n"
        "print(kernel()(lambda: 1)._cache._file_name(()))\n"
    )

    def name_after(edits):
        for file, (old, new) in edits.items():
            (kernels / file).write_text((kernels / file).read_text("utf-8").replace(old, new))
        return output(start("import fastimpute.kernels.caller", folder=tmp_path))

    first, spaced = name_after({}), ("\n", " \n")
    assert name_after({"policy.py": spaced, "threads.py": spaced}) == first
    assert (second := name_after({"series/callee.py": spaced})) != first
    assert name_after({"policy.py": ('"nsz", ', "")}) != second


@posix
@pytest.mark.parametrize("method", COMPILED)
def test_ctrl_c_stops_a_long_fill_within_two_seconds(method):
    process = start(f"""
        import signal, numpy, fastimpute
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        rng = numpy.random.default_rng(0)
        table = rng.standard_normal((100_000, 3)).cumsum(0) @ rng.standard_normal((3, 20))
        table += rng.standard_normal(table.shape)
        table[rng.random(table.shape) < 0.1] = numpy.nan
        fastimpute.impute(table[:200, :5], "{method}")
        try:
            print("ready", flush=True)
            while True:
                fastimpute.impute(table, "{method}", n_jobs=2)
        except KeyboardInterrupt:
            print("stopped", flush=True)
    """)
    try:
        assert process.stdout.readline() == "ready\n"
        time.sleep(0.7)
        process.send_signal(signal.SIGINT)
        sent = time.monotonic()
        assert process.stdout.readline() == "stopped\n"
        assert time.monotonic() - sent < 2
    finally:
        process.kill()
        process.communicate()


def test_importing_and_filling_change_no_global_state():
    code = """
        import gc, logging, os, random, signal, sys, threading, warnings
        import matplotlib, numba, numpy, pandas, scipy.linalg, sklearn.impute, threadpoolctl
        import scipy.interpolate, scipy.stats, sklearn.neural_network, sklearn.svm
        def state():
            return (
                dict(os.environ), list(warnings.filters), numpy.geterr(), numpy.get_printoptions(),
                numpy.random.get_state()[1].tolist(), random.getstate(), sklearn.get_config(),
                gc.get_threshold(), list(logging.root.handlers), signal.getsignal(signal.SIGINT),
                sys.getrecursionlimit(), threading.active_count(), dict(vars(numba.config)),
                [pool["num_threads"] for pool in threadpoolctl.threadpool_info()],
                {k: v for k, v in dict.items(matplotlib.rcParams) if k != "backend"},
            )
        numba.njit(lambda x: x + 1)(1)
        before = state()
        import fastimpute
        for name in fastimpute.__all__:
            getattr(fastimpute, name)
        fastimpute.impute(fastimpute.samples.dam(days=200, gaps=True))
        print([k for k, (a, b) in enumerate(zip(before, state())) if a != b])
    """
    assert output(start(code)) == "[]"


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, fastimpute; print({'numpy', 'numba', 'pandas'} & sys.modules.keys())"
    assert output(start(code)) == "set()"


def test_warmup_reaches_every_kernel_with_its_listed_signature():
    code = """
        import importlib, json, pkgutil, fastimpute.kernels as package
        from fastimpute.cli import main
        from fastimpute.kernels.compiling import SIGNATURES
        from fastimpute.kernels.numba_internals import type_of
        try:
            main(["warmup"])
        except SystemExit as end:
            assert not end.code
        listed = json.loads(SIGNATURES.read_text())
        listed = {name: [tuple(map(type_of, kinds))] for name, jobs, kinds in listed}
        for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
            for name, item in vars(importlib.import_module(module.name)).items():
                if hasattr(item, "py_func") and item.__module__ == module.name:
                    name = f"{module.name.split('.', 2)[2]}:{name}"
                    wanted = listed.pop(name, None)
                    # One that only other kernels call is loaded as part of them.
                    is_amiss = not wanted or item.signatures not in (wanted, [])
                    if item.stats.cache_path and is_amiss:
                        print(name, "has", len(item.signatures), "signatures")
        print(*listed, end="")
    """
    remedy = "Reach each kernel once in warming.py, and run scripts/kernel-signatures."
    found = output(start(code)).splitlines()[1:]
    assert not found, "\n".join([remedy, *found])


def test_helpers_compile_what_a_job_will_need_and_start_only_if_it_is_not_cached(tmp_path):
    code = """
        import subprocess, sys, fastimpute
        from fastimpute.kernels import compiling
        from fastimpute.kernels.numba_internals import watch_compiling
        from fastimpute.warming import JOBS
        started, compiled, start = [], [], subprocess.Popen
        def start_helper(command, **settings):
            started.append(start(command, **settings))
            return started[-1]
        compiling.subprocess.Popen = start_helper
        with compiling.compile_ahead("linear", n_jobs=2):
            print([helper.wait() for helper in started])
            with watch_compiling(compiled.append):
                JOBS["linear"]()
        with compiling.compile_ahead("linear", n_jobs=2):
            print(len(started), compiled)
    """
    assert output(start(code, NUMBA_CACHE_DIR=str(tmp_path))).splitlines() == ["[0]", "1 []"]
