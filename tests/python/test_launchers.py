"""One unchanged script under each launcher, with no topology file and no daemon started by hand."""

import re
import shutil
import sys

import pytest

import slurm
from cluster import EXAMPLES, GOSSIPD, finished

TRAIN = [EXAMPLES / "train.py"]
PYTHON = [sys.executable]
TORCHRUN = [*PYTHON, "-m", "torch.distributed.run"]
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe"]

# Rank 1 is killed once it has joined, and the others finish.
ONE_DIES = """
import os, time, numpy, gossipd
peer = gossipd.Peer({"w": numpy.zeros(1)})
if peer.rank == 1:
    os.kill(os.getpid(), 9)
time.sleep(3)
os.write(1, f"survived with {peer.finish().mixed_with}".encode())  # Whole, since others write too.
"""

needs_mpirun = pytest.mark.skipif(not shutil.which("mpirun"), reason="no mpirun")


def require_one_trained_model(output, workers, first_step=0):
    pattern = rf"rank (\d+) of {workers}: steps {first_step} to \d+, accuracy (\S+)%, .* to (\S+)"
    results = re.findall(pattern, output)
    assert sorted(int(rank) for rank, _, _ in results) == list(range(workers)), output
    assert len({checksum for _, _, checksum in results}) == 1
    assert float(results[0][1]) > 97
    assert workers == 1 or not re.search("lost touch|only peer|directly", output), output


def test_plain_python_trains_alone_and_says_so(tmp_path):
    output = finished(
        [*PYTHON, *TRAIN], SLURM_PROCID="0", SLURM_NTASKS="4"
    )  # As in a batch script.
    require_one_trained_model(output, 1)
    assert "is the only peer" in output
    assert not list(tmp_path.glob("gossipd/*"))


def test_gossipd_launch_and_a_checkpoint(tmp_path):
    command = [GOSSIPD, "launch", "-n", "2", "--", *PYTHON, *TRAIN, "--checkpoint", tmp_path / "c"]
    require_one_trained_model(finished(command), 2)
    require_one_trained_model(finished(command), 2, first_step=700)


@pytest.mark.parametrize("daemons", [True, False], ids=["started by hand", "started by trainers"])
def test_a_topology_file(make_cluster, daemons):
    cluster = make_cluster(2, daemons=daemons)
    commands = (["env", f"GOSSIP_RANK={rank}", *PYTHON, *TRAIN] for rank in (0, 1))
    require_one_trained_model(finished(*commands, GOSSIP_CONFIG=str(cluster.config)), 2)
    assert not daemons or "a trainer has attached" in cluster.log(0)


def test_torchrun_on_two_nodes(make_hosts):
    hosts = make_hosts(2)
    options = ["--nnodes=2", "--nproc-per-node=2"]
    commands = (
        [*hosts.entrance(node), *TORCHRUN, *options, f"--node-rank={node}", master, *TRAIN]
        for node, master in enumerate(["--master-addr=localhost", "--master-addr=10.77.0.1"])
    )
    require_one_trained_model(finished(*commands), 4)


@pytest.mark.parametrize("inside", [[], ["--fsdp"]], ids=["DDP", "FSDP"])
def test_groups_under_torchrun(make_hosts, inside):
    command = [*make_hosts(1).entrance(0), *TORCHRUN, "--nproc-per-node=4", EXAMPLES / "groups.py"]
    output = finished([*command, "--group-size=2", *inside], GLOO_SOCKET_IFNAME="lo")
    results = sorted(re.findall(r"worker (\d) in group (\d): accuracy (\S+)%.* to (\S+)", output))
    assert [each[:2] for each in results] == [("0", "0"), ("1", "0"), ("2", "1"), ("3", "1")]
    assert len({each[2:] for each in results}) == 1
    assert float(results[0][2]) > 95


def test_a_wrapper_keeps_torchrun_from_killing_the_survivors(make_hosts):
    command = [*make_hosts(1).entrance(0), *TORCHRUN, "--nproc-per-node=3", "--no-python"]
    output = finished([*command, "sh", "-c", '"$@" || true', "-", *PYTHON, "-c", ONE_DIES])
    assert sorted(re.findall(r"survived with \[(\d)\]", output)) == ["0", "2"]


@needs_mpirun
def test_mpirun_on_two_hosts(make_hosts, tmp_path):
    hosts = make_hosts(2)
    shell = tmp_path / "remote-shell"
    enter = " ".join(hosts.entrance(1))
    shell.write_text(f'#!/bin/sh\nshift\nexec {enter} unshare -u sh -c "hostname second; $*"\n')
    shell.chmod(0o700)
    places = ["--mca", "plm_rsh_agent", shell, "--host", "10.77.0.1:1,10.77.0.2:2"]
    output = finished([*hosts.entrance(0), *MPIRUN, *places, "-n", "3", *PYTHON, *TRAIN])
    require_one_trained_model(output, 3)


@needs_mpirun
def test_a_wrapper_keeps_mpirun_from_killing_the_survivors(make_hosts):
    command = [*make_hosts(1).entrance(0), *MPIRUN, "-n", "3"]
    output = finished([*command, "sh", "-c", '"$@" || true', "-", *PYTHON, "-c", ONE_DIES])
    assert sorted(re.findall(r"survived with \[(\d)\]", output)) == ["0", "2"]


@pytest.mark.skipif(not slurm.is_installed(), reason="no Slurm")
def test_slurm_trains_and_spares_the_survivors(make_hosts, tmp_path_factory):
    folder = tmp_path_factory.mktemp("slurm")  # A socket's path must be short.
    with slurm.running_slurm(make_hosts(1), folder) as inside:

        def output_of(name, *arguments):
            script = EXAMPLES / "clusters/train.sbatch"
            batch = [*inside, "sbatch", "--wait", "--ntasks=3", f"--output={folder / name}", script]
            finished(["sh", "-c", '"$@" || true', "-", *batch, *arguments])
            return (folder / name).read_text()

        require_one_trained_model(output_of("train", *TRAIN), 3)
        output = output_of("die", "-c", ONE_DIES)
        assert sorted(re.findall(r"survived with \[(\d)\]", output)) == ["0", "2"]


def test_the_lightning_example_trains_and_resumes(tmp_path):
    pytest.importorskip("lightning")
    command = [GOSSIPD, "launch", "-n", "2", "--", *PYTHON, EXAMPLES / "lightning_callback.py"]
    for steps in ("300", "400"):
        output = finished([*command, "--checkpoint", tmp_path / "c", "--steps", steps])
        results = re.findall(rf"step {steps}: accuracy (\S+)%, weights sum to (\S+)", output)
        assert results == [results[0]] * 2
        assert float(results[0][0]) > 97
    assert "Restored all states" in output
