"""The README's demo, in full."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

DEMO = Path(__file__).parents[2] / "examples/fashion_mnist.py"
DATA = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))

pytestmark = [
    pytest.mark.skipif(not DATA.exists(), reason="no Fashion-MNIST; set FASHION_MNIST"),
    pytest.mark.timeout(900),
]

# The demo as it is, but rank 2 is killed just after it has begun its 40th overlapped round.
KILL_RANK_2 = f"""
import itertools, os, runpy, time, gossipd
step, count = gossipd.Peer.step, itertools.count(1)
def step_and_die(peer):
    step(peer)
    if peer.rank == 2 and next(count) == 40 * 8:
        time.sleep(0.002)
        os.kill(os.getpid(), 9)
gossipd.Peer.step = step_and_die
runpy.run_path({str(DEMO)!r}, run_name="__main__")
"""


def run_demo(*program):
    launch = [sys.executable, "-m", "gossipd", "launch", "-n", "4", "--"]
    done = subprocess.run([*launch, sys.executable, *program], capture_output=True, text=True)
    print(done.stdout, done.stderr)
    finals = re.findall(r"\[(\d)\] final accuracy ([\d.]+)%  model (\w+)", done.stdout)
    ranks, accuracies, models = zip(*sorted(finals), strict=True)
    assert len(set(models)) == 1
    return done.returncode, "".join(ranks), float(accuracies[0])


def test_four_workers_reach_the_accuracy_of_the_reference():
    status, ranks, accuracy = run_demo(DEMO)
    assert (status, ranks) == (0, "0123")
    assert accuracy >= 83.5


def test_three_workers_finish_when_one_is_killed_in_a_round():
    status, ranks, accuracy = run_demo("-c", KILL_RANK_2)
    assert (status, ranks) == (137, "013")
    assert accuracy >= 83  # A worker that trains alone reaches about 81.6.
