"""A real Slurm on one host of `Hosts`, with all its files in one folder."""

import contextlib
import os
import shutil
import socket
import subprocess

from cluster import running, wait_until

PROGRAMS = ["munged", "slurmctld", "slurmd", "sbatch", "srun"]
CONFIG = """
ClusterName=test
SlurmctldHost={host}({address})
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SlurmdParameters=config_overrides
MpiDefault=none
MailProg=/bin/true
KillOnBadExit=1
NodeName={host} NodeAddr={address} CPUs=4
PartitionName=main Nodes=ALL Default=YES
"""


def is_installed():
    return all(map(shutil.which, PROGRAMS))


@contextlib.contextmanager
def running_slurm(hosts, folder):
    """Gives what to put before a command of Slurm's."""
    host = socket.gethostname().split(".")[0]
    config, key = folder / "slurm.conf", folder / "munge.key"
    config.write_text(CONFIG.format(host=host, address=hosts.address(0), folder=folder))
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")  # Nothing here uses it.
    key.write_bytes(os.urandom(64))
    key.chmod(0o600)
    inside = [*hosts.entrance(0), "env", f"SLURM_CONF={config}"]
    files = [f"--{name}={folder}/munge.{name}" for name in ("socket", "pid-file", "seed-file")]

    def is_idle():
        state = subprocess.run([*inside, "sinfo", "-ho", "%t"], capture_output=True, text=True)
        return state.stdout.strip() == "idle"

    with running([*inside, "munged", "--foreground", "--force", f"--key-file={key}", *files]):
        wait_until((folder / "munge.socket").exists)
        with running([*inside, "slurmctld", "-D"]), running([*inside, "slurmd", "-D"]):
            wait_until(is_idle, 60)
            try:
                yield inside
            finally:
                subprocess.run([*inside, "scancel", "--partition=main"])
