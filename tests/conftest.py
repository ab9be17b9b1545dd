import compileall
import gc
import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.forking import ForkServer
from tests.startup import sitecustomize

ROOT = Path(__file__).parent.parent
STARTUP = Path(sitecustomize.__file__).parent


def search_path(*folders):
    """A PYTHONPATH under which drawn seeds are repeatable."""
    return os.pathsep.join(map(str, filter(None, [STARTUP, *folders])))


os.environ["PYTHONPATH"] = search_path(os.environ.get("PYTHONPATH"))
os.environ["QT_QPA_PLATFORM"] = "offscreen"
# The tests fill the cores already, and idle BLAS threads spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Without these, glibc hands each large array back to the kernel and faults the next one in.
os.environ.setdefault("MALLOC_MMAP_THRESHOLD_", str(2**25))
os.environ.setdefault("MALLOC_TRIM_THRESHOLD_", str(2**28))
# By default, the garbage collector takes a third of the time of importing.
gc.set_threshold(50_000)
settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=60,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("quick")


def pytest_configure():
    """Under PYTHONDONTWRITEBYTECODE, each new process would compile the program again."""
    for folder in ("model", "desktop"):
        compileall.compile_dir(ROOT / folder, quiet=2)


def pytest_collection_finish():
    """Spares the garbage collector all that has been imported."""
    gc.freeze()


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    """Each test has its own working, data and settings folders."""
    for kind in ("DATA", "CONFIG", "STATE", "CACHE"):
        monkeypatch.setenv(f"XDG_{kind}_HOME", str(tmp_path / f".{kind.lower()}"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def own_seeds(tmp_path, monkeypatch):
    """Each test draws the same seeds, whichever tests ran before it."""
    monkeypatch.setenv(sitecustomize.TALLY_VARIABLE, f"{tmp_path}.draws")


@pytest.fixture(scope="session")
def reference_data():
    """Other people's measurements, which are not part of this repository."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs other people's data, which are not distributed, in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def compiler():
    """For tests that run pyNN.neuron, which compiles its mechanisms at the first import."""
    if not (shutil.which("c++") and shutil.which("make")):
        pytest.skip("PyNN needs a C++ compiler and make to run NEURON")


@pytest.fixture(scope="session")
def python():
    """Runs Python in a process of its own: forked, unless an option of `subprocess.run` is given.

    A fork has the program imported already, so a test of imports passes `env=os.environ`.
    """
    with closing(ForkServer()) as server:
        path_of_server = os.environ["PYTHONPATH"]

        def run(*arguments, **options):
            command = [sys.executable, *map(str, arguments)]
            if options or sys.platform != "linux" or os.environ.get("PYTHONPATH") != path_of_server:
                return subprocess.run(
                    command, capture_output=True, text=True, timeout=120, **options
                )
            return server.run(command, timeout=120)

        yield run


@pytest.fixture
def cli(python):
    """Runs the program, and checks its exit status and that it printed no traceback."""

    def run(*arguments, status=0, **options):
        done = python("-m", "dendrotune_desktop", *arguments, **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stderr
        return done

    return run
