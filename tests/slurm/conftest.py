import os
import shutil
import socket

import pytest

from tests.slurm.cluster import PACKAGES, PROGRAMS, running_cluster
from tests.standin.rig import Rig


@pytest.fixture(scope="session")
def daemons(tmp_path_factory):
    if not all(map(shutil.which, PROGRAMS)):
        pytest.exit(f"these tests need: apt-get install --no-install-recommends {PACKAGES}", 1)
    if os.getppid() != 1 or [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.exit("these tests need namespaces of their own: run make test-slurm, as root", 1)
    with running_cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
def cluster(daemons):
    yield daemons
    daemons.cancel_all()


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path / "rig")


@pytest.fixture(params=["srun", "srun in a script", "ssh and srun"])
def launcher(request, cluster, rig, tmp_path):
    container, script = tmp_path / "container", tmp_path / "chip-python"
    container.write_text(
        f'#!/bin/sh\n[ -e {rig.folder}/slow-start ] && sleep 100\nexec {rig.launcher} "$@"\n'
    )
    script.write_text(f'#!/bin/sh\nsrun {container} "$@"\n')
    for program in (container, script):
        program.chmod(0o755)
    return {
        "srun": f"srun {container}",
        "srun in a script": str(script),
        "ssh and srun": f"{cluster.ssh} {script}",
    }[request.param]
