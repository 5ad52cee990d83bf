"""Real daemons on loopback, and trainers as real processes that run a test's function."""

import json
import multiprocessing
import os
import signal
import socket
import subprocess
import time
import traceback
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

GOSSIPD = str(files("gossipd") / "gossipd")

# Trainers are forked from a server that has imported PyTorch once, and never touched CUDA.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["torch", "torch._dynamo", "pytest", "gossipd.torch"])


@dataclass
class Worker:
    """What a trainer's function is given."""

    rank: int
    barrier: Any
    daemon_pids: list[int]

    def sync(self):
        self.barrier.wait(timeout=60)


def _trainer_main(config, worker, function, args, pipe):
    os.environ.update(GOSSIP_CONFIG=config, GOSSIP_RANK=str(worker.rank))
    try:
        pipe.send((function(worker, *args), None))
    except BaseException:
        pipe.send((None, traceback.format_exc()))


class Trainer:
    def __init__(self, config, worker, function, args):
        self._pipe, theirs = PROCESSES.Pipe(duplex=False)
        self.process = PROCESSES.Process(
            target=_trainer_main, args=(str(config), worker, function, args, theirs)
        )
        self.process.start()
        self._rank = worker.rank

    def result(self):
        assert self._pipe.poll(120), f"rank {self._rank} hangs"
        value, failure = self._pipe.recv()
        assert failure is None, f"rank {self._rank} failed:\n{failure}"
        return value


class Cluster:
    def __init__(self, folder, size, settings):
        self.folder = folder
        self.size = size
        # Bound but not listening: the daemons can use these ports, and nothing else gets them.
        self._ports = [socket.socket() for _ in range(size)]
        for port in self._ports:
            port.bind(("127.0.0.1", 0))
            port.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.ports = [port.getsockname()[1] for port in self._ports]
        self.config = self.write_config("cluster.toml", settings)
        self.barrier = PROCESSES.Barrier(size)
        self.daemons = {}
        self._trainers = []

    def write_config(self, name, settings):
        tables = {"kind": "topology", "seed": "topology", "security": "network"}
        tables["same_host"] = "network"
        # A loaded test machine must not turn into missed rounds.
        settings = {"patience": "30s", **settings}
        lines = [f"peers = {json.dumps([f'127.0.0.1:{port}' for port in self.ports])}"]
        for key, value in settings.items():
            prefix = "" if key == "job" else tables.get(key, "averaging") + "."
            lines.append(f"{prefix}{key} = {json.dumps(value)}")
        (self.folder / name).write_text("\n".join(lines))
        return self.folder / name

    def with_the_test_at_the_barrier(self):
        self.barrier = PROCESSES.Barrier(self.size + 1)
        return self

    def start_daemon(self, rank, config=None, **environment):
        with open(self.folder / f"daemon{rank}.log", "w") as log:
            self.daemons[rank] = subprocess.Popen(
                [GOSSIPD, "run", config or self.config, "--rank", str(rank)],
                stderr=log,
                env={**os.environ, "XDG_CONFIG_HOME": str(self.folder), **environment},
            )

    def kill_daemon(self, rank):
        self.daemons[rank].kill()
        self.daemons[rank].wait()

    def log(self, rank):
        return (self.folder / f"daemon{rank}.log").read_text()

    def start_trainer(self, rank, function, *args, config=None):
        worker = Worker(rank, self.barrier, [each.pid for each in self.daemons.values()])
        self._trainers.append(Trainer(config or self.config, worker, function, args))
        return self._trainers[-1]

    def start_trainers(self, function, *args):
        return [self.start_trainer(rank, function, *args) for rank in range(self.size)]

    def run(self, function, *args):
        """What `function(worker, *args)` returns on each rank."""
        return [trainer.result() for trainer in self.start_trainers(function, *args)]

    def close(self):
        for trainer in self._trainers:
            trainer.process.kill()
            trainer.process.join()
        running = [daemon for daemon in self.daemons.values() if daemon.returncode is None]
        for daemon in running:
            daemon.send_signal(signal.SIGCONT)
            daemon.terminate()
        for port in self._ports:
            port.close()
        statuses = [daemon.wait(timeout=10) for daemon in running]
        assert set(statuses) <= {0, -signal.SIGTERM}, "a daemon has crashed"


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
