"""One worker of `faults.py`. It writes the time of each step to a file.

An idle worker would free processor time for the others. So the slow one spins between its steps,
the frozen one leaves a process spinning in its place, and the killed one is busy starting again.
"""

import os
import signal
import statistics
import subprocess
import sys
import threading
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms.model_averaging.averagers import PeriodicModelAverager

import gossipd

sys.path.append(str(Path(__file__).parents[1] / "examples"))
from fashion_mnist import DEBIAN_DATA, accuracy, batches_for, load, make_model

WORKERS, FAULTY_RANK = 4, 3
EPOCHS, HEALTHY_STEPS, SECONDS_BETWEEN_KILLS = 3, 40, 15
FAULTS = {
    "none": "healthy too",
    "slow": "ten times slower",
    "frozen": "frozen",
    "killed": "killed every 15 s",
}


def kill_on_schedule(onset: Path) -> None:
    since = time.time() - float(onset.read_text())
    delay = SECONDS_BETWEEN_KILLS - since % SECONDS_BETWEEN_KILLS
    timer = threading.Timer(delay, os.kill, (os.getpid(), signal.SIGKILL))
    timer.daemon = True
    timer.start()


def begin_fault(fault: str, onset: Path) -> None:
    onset.write_text(str(time.time()))
    if fault == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    if fault == "frozen":
        subprocess.Popen([sys.executable, "-c", "while True: pass"])
        os.kill(os.getpid(), signal.SIGSTOP)


def spin_until(moment: float) -> None:
    while time.monotonic() < moment:
        pass


def main(method: str, fault: str, seed: int, folder: Path) -> None:
    rank, onset = int(os.environ["GOSSIP_RANK"]), folder / "onset"
    faulty = rank == FAULTY_RANK
    if faulty and onset.exists():
        kill_on_schedule(onset)
    data = Path(os.environ.get("FASHION_MNIST", DEBIAN_DATA))
    images, labels = load(data, "train", "cpu")
    torch.manual_seed(seed)
    model = make_model()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9, nesterov=True)
    peer = averager = None
    if method == "gossip":
        peer = gossipd.torch.attach(model, optimizer)
    else:
        dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=WORKERS)
        averager = PeriodicModelAverager(period=8) if method == "averager" else None
    trained = nn.parallel.DistributedDataParallel(model) if method == "ddp" else model

    torch.manual_seed(1000 * seed + rank)
    batches = batches_for(rank, WORKERS, len(images), EPOCHS, seed)
    healthy_times: list[float] = []
    with open(folder / str(rank), "a", buffering=1) as times:
        for step in range(peer.steps if peer else 0, len(batches)):
            if faulty and step == HEALTHY_STEPS and not onset.exists():
                begin_fault(fault, onset)
            started = time.monotonic()
            loss = nn.functional.cross_entropy(
                trained(images[batches[step]]), labels[batches[step]]
            )
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if averager:
                averager.average_parameters(model.parameters())
            print(time.time(), file=times)
            if faulty and fault == "slow" and step >= HEALTHY_STEPS:
                spin_until(started + 10 * statistics.mean(healthy_times[HEALTHY_STEPS // 2 :]))
            else:
                healthy_times.append(time.monotonic() - started)
            if faulty and peer and peer.last_report and peer.last_report.finishing:
                break
    if peer:
        peer.finish()
        if rank == 0:
            (folder / "accuracy").write_text(str(accuracy(model, *load(data, "t10k", "cpu"))))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), Path(sys.argv[4]))
