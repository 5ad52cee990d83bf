"""Whole jobs under `gossipd launch`, while their processes are killed and frozen."""

import contextlib
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from cluster import GOSSIPD, join, step_until, wait_until

# Each step moves the model towards its rank, so only gossip brings it to the ranks' mean.
TRAINER = """
import os, pathlib, sys, time, numpy, gossipd
folder = pathlib.Path(sys.argv[1])
values = numpy.full(600_000, 1e6 if (folder / "begun").exists() else 0, numpy.float32)
peer = gossipd.Peer({"values": values})
(folder / f"{peer.rank}.pid").write_text(str(os.getpid()))
while not (folder / "stop").exists():
    values += 0.01 * (peer.rank - values)
    assert 0 <= values[0] <= 3 and 0 <= values[-1] <= 3
    peer.step()
    time.sleep(0.01)
    (folder / f"{peer.rank}.steps").touch()
report = peer.finish()
print(values[0], hash(values.sum().item()))
"""


def children_of(pid):
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return {int(child): Path(f"/proc/{child}/cmdline").read_text() for child in children}


def daemon_of(launcher, rank):
    children = children_of(launcher.pid)
    return next(pid for pid, command in children.items() if f"--rank\0{rank}\0" in command)


def wait_until_all_train(folder):
    for rank in range(4):
        (folder / f"{rank}.steps").unlink(missing_ok=True)
    wait_until(lambda: all((folder / f"{rank}.steps").exists() for rank in range(4)), 60)


@pytest.mark.parametrize(
    ("seed", "setting"),
    list(
        enumerate(["averaging.mode=overlapped", "averaging.mode=blocking", "network.same_host=tcp"])
    ),
)
def test_a_job_ends_with_one_model_whatever_is_killed_or_frozen(tmp_path, seed, setting):
    chance = random.Random(seed)
    faults = [(role, kill) for role in ("trainer", "daemon") for kill in (True, True, False)]
    chance.shuffle(faults)
    launch = [GOSSIPD, "launch", "-n", "4", "--restarts", "9", "--set", setting, "--"]
    with subprocess.Popen(
        [*launch, sys.executable, "-c", TRAINER, tmp_path], stdout=subprocess.PIPE, text=True
    ) as launcher:
        try:
            wait_until_all_train(tmp_path)
            (tmp_path / "begun").touch()
            for role, kill in faults:
                rank = chance.randrange(4)
                trainer = int((tmp_path / f"{rank}.pid").read_text())
                victim = trainer if role == "trainer" else daemon_of(launcher, rank)
                os.kill(victim, signal.SIGKILL if kill else signal.SIGSTOP)
                time.sleep(chance.uniform(0.2, 1 if kill else 4))
                if not kill:
                    os.kill(victim, signal.SIGCONT)
                wait_until_all_train(tmp_path)
            time.sleep(3)
        finally:
            (tmp_path / "stop").touch()
        results = [line.split()[1:] for line in launcher.communicate(timeout=60)[0].splitlines()]
    assert launcher.returncode == 0
    assert results == [results[0]] * 4
    assert float(results[0][0]) == pytest.approx(1.5, abs=0.5)


FAIL_AT_THE_END = """
import os, sys, time, numpy, gossipd
peer = gossipd.Peer({"x": numpy.zeros(1)})
if peer.rank == 0:
    sys.exit(3)
peer.finish()
time.sleep(float(sys.argv[1]))
"""


@pytest.mark.parametrize("lingering", ["0", "2"])
def test_a_restart_that_comes_too_late_trains_no_second_model(lingering):
    launch = [GOSSIPD, "launch", "-n", "2", "--restarts", "5", "--"]
    done = subprocess.run(
        [*launch, sys.executable, "-c", FAIL_AT_THE_END, lingering],
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert done.returncode == 1
    assert "rank 0 has come too late: rank 1 finished without it" in done.stderr


def test_restarts_run_out():
    launch = [GOSSIPD, "launch", "-n", "1", "--restarts", "2", "--"]
    done = subprocess.run([*launch, "sh", "-c", "echo run; exit 7"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (7, "[0] run\n" * 3)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_f10_a_job_can_be_ended_at_any_moment_and_begun_again_at_once(make_cluster, ending):
    cluster, chance = make_cluster(2, daemons=False, every=1), random.Random(int(ending))
    for _ in range(4):
        for rank in range(2):
            cluster.start_daemon(rank)
        trainers = cluster.start_trainers(train_for_ever)
        time.sleep(chance.uniform(0, 0.5))
        for process in [*(trainer.process for trainer in trainers), *cluster.daemons.values()]:
            os.kill(process.pid, ending)
        for rank, trainer in enumerate(trainers):
            trainer.process.join(20)
            assert trainer.process.exitcode is not None
            assert cluster.daemons[rank].wait(20) in (0, -ending)
    for rank in range(2):
        cluster.start_daemon(rank)
    assert cluster.run(take_the_mean) == [0.5, 0.5]
    wait_until(lambda: count_processes_with(str(cluster.config)) == 2, 5)


def count_processes_with(argument):
    count = 0
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            count += argument.encode() in path.read_bytes()
    return count


def train_for_ever(worker):
    peer, _ = join(worker)
    step_until(peer, lambda: False)


def take_the_mean(worker):
    peer, values = join(worker)
    peer.finish()
    return float(values[0])


CONVERGE = """
import numpy, gossipd
values = numpy.zeros(1000)
peer = gossipd.Peer({"values": values})
values += peer.rank
for _ in range(6):
    peer.average()
print(values[0], flush=True)
peer.finish()
"""


def test_64_daemons_converge_on_one_host():
    launch = [GOSSIPD, "launch", "-n", "64", "--set", "averaging.patience=60s", "--"]
    done = subprocess.run(
        [*launch, sys.executable, "-c", CONVERGE], capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 0, done.stderr
    assert [line.split()[-1] for line in done.stdout.splitlines()] == ["31.5"] * 64
