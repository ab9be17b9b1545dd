"""A Slurm cluster with room for one job, and an sshd, both on loopback."""

import os
import shlex
import socket
import subprocess
from contextlib import ExitStack, contextmanager

from tests.standin.rig import wait_until

PROGRAMS = ("slurmctld", "slurmd", "srun", "sshd", "ssh", "ip")
PACKAGES = "slurmctld slurmd slurm-client openssh-server openssh-client iproute2"

_SLURM = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/pgid
TaskPlugin=task/none
MpiDefault=none
SelectType=select/linear
SlurmdParameters=config_overrides
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
Epilog={folder}/epilog
NodeName=chip NodeHostname={host} NodeAddr=127.0.0.1 CPUs=1
PartitionName=cube Nodes=chip Default=YES
"""
_SSHD = """\
ListenAddress 127.0.0.1
HostKey {folder}/host_key
AuthorizedKeysFile {folder}/user_key.pub
AuthenticationMethods publickey
StrictModes no
PidFile none
SetEnv SLURM_CONF={folder}/slurm.conf HOME={folder}
"""


def _run(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


class Cluster:
    def __init__(self, folder):
        self._epilog = folder / "epilog"
        self.clean_up_for(0)
        options = ("-F", "none", "-i", f"{folder}/user_key", "-o", "BatchMode=yes")
        known = ("-o", f"UserKnownHostsFile={folder}/known_hosts")
        self.ssh = shlex.join(["ssh", "-T", *options, *known, "root@127.0.0.1"])

    def jobs(self):
        """The state of each job that runs, waits or is still ending."""
        return _run("squeue", "--noheader", "--format=%T", "--sort=i").split()

    def clean_up_for(self, seconds):
        """The node stays taken for this long after each job."""
        self._epilog.write_text(f"#!/bin/sh\n/bin/sleep {seconds}\n")
        self._epilog.chmod(0o755)

    def cancel_all(self):
        self.clean_up_for(0)
        _run("scancel", "--partition=cube")
        wait_until(lambda: not self.jobs(), 90)

    @contextmanager
    def taken_by_somebody_else(self):
        with subprocess.Popen(["srun", "--job-name=other", "sleep", "300"]):
            try:
                wait_until(lambda: self.jobs() == ["RUNNING"])
                yield
            finally:
                _run("scancel", "--name=other")


def _is_ready():
    with socket.socket() as probe:
        has_sshd = probe.connect_ex(("127.0.0.1", 22)) == 0
    state = subprocess.run(["sinfo", "--noheader", "--format=%T"], capture_output=True, text=True)
    return has_sshd and state.stdout.strip() == "idle"


@contextmanager
def running_cluster(folder):
    """Its Slurm trusts everyone, so this needs a network namespace and mounts of its own."""
    _run("ip", "link", "set", "lo", "up")
    _run("ip", "address", "add", "127.0.0.2/8", "dev", "lo")  # or Slurm resolves no address at all
    _run("mount", "-t", "tmpfs", "tmpfs", "/run")
    _run("mkdir", "/run/sshd")
    host = socket.gethostname().partition(".")[0]
    (folder / "slurm.conf").write_text(_SLURM.format(folder=folder, host=host))
    (folder / "sshd.conf").write_text(_SSHD.format(folder=folder))
    for key in ("host_key", "user_key"):
        _run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key)
    (folder / "known_hosts").write_text(f"127.0.0.1 {(folder / 'host_key.pub').read_text()}")
    os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
    cluster = Cluster(folder)
    with ExitStack() as held:
        log = held.enter_context((folder / "daemons.log").open("w"))
        for command in (
            ["slurmctld", "-D"],
            ["slurmd", "-D", "-N", "chip"],
            ["/usr/sbin/sshd", "-D", "-e", "-f", folder / "sshd.conf"],
        ):
            daemon = held.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
            held.callback(daemon.terminate)
        wait_until(_is_ready, 60)
        yield cluster
