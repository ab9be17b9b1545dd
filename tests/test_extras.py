"""What needs an extra gives the command that installs that extra's libraries."""

import re
import shlex
import sys
import tomllib

import pytest

from dendrotune import InputError
from dendrotune.backends.base import BackendChoice
from dendrotune.backends.doctor import availability
from dendrotune.backends.pynn.child.cell import load_neuron
from dendrotune.jobs.study import cluster
from tests.conftest import ROOT


def command_for(extra):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    libraries = [re.split("[<>=]", each)[0] for each in project["optional-dependencies"][extra]]
    return shlex.join([sys.executable, "-m", "pip", "install", *libraries])


def test_a_missing_neuron_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "neuron", None)
    ready, message = availability(BackendChoice(name="neuron"))
    assert not ready and message.endswith(command_for("neuron"))


def test_a_missing_dask_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=re.escape(command_for("cluster"))), cluster("unused"):
        pass


def test_mechanisms_that_do_not_compile_are_explained(monkeypatch, tmp_path):
    (tmp_path / "neuron.py").write_text("raise OSError('NEURON mechanisms not found')")
    monkeypatch.setattr("pyNN.__path__", [str(tmp_path)])
    monkeypatch.setenv("PATH", "")
    with pytest.raises(OSError, match=r"needs a C\+\+ compiler and make"):
        load_neuron()
