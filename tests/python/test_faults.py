"""Slow, frozen, dead and returning processes."""

import logging
import os
import signal
import threading
import time
from logging.handlers import BufferingHandler

import numpy as np
import pytest

import gossipd
from cluster import wait_until


def join(worker, length=1_000_000, **options):
    values = np.zeros(length, np.float32)
    peer = gossipd.Peer({"values": values}, **options)
    values += worker.rank
    return peer, values


def collect_warnings():
    handler = BufferingHandler(1000)
    logging.getLogger("gossipd").addHandler(handler)
    return lambda: "\n".join(record.getMessage() for record in handler.buffer)


def average_until_mixed(peer):
    wait_until(lambda: peer.average().mixed_with)


def sit_out_a_round(worker, freeze):
    peer, values = join(worker)
    warnings = collect_warnings()
    worker.sync()
    if worker.rank == 2 and freeze:
        os.kill(worker.daemon_pids[2], signal.SIGSTOP)
    worker.sync()
    started = time.monotonic()
    report = peer.average() if worker.rank != 2 else None
    waited, value = time.monotonic() - started, float(values[-1])
    worker.sync()
    os.kill(worker.daemon_pids[2], signal.SIGCONT)
    peer.finish()
    return report, waited, value, warnings()


@pytest.mark.parametrize("freeze", [False, True], ids=["busy trainer", "frozen daemon"])
@pytest.mark.parametrize("same_host", ["shared-memory", "tcp"])
def test_a_silent_neighbour_is_left_out_and_named(make_cluster, same_host, freeze):
    cluster = make_cluster(3, kind="complete", patience="1s", same_host=same_host)
    for rank, (report, waited, value, warnings) in enumerate(
        cluster.run(sit_out_a_round, freeze)[:2]
    ):
        assert (report.mixed_with, report.missed) == ([1 - rank], [2])
        assert waited >= 1
        assert value == pytest.approx([1 / 3, 2 / 3][rank])
        assert "went on without rank 2" in warnings


def fall_behind(worker):
    peer, values = join(worker)
    peer.average()
    values[:] = worker.rank
    if worker.rank == 0:
        reports = [peer.step() for _ in range(50)]
        assert {tuple(report.missed) for report in reports if report} == {(1,)}
        assert (values == 0).all()
    worker.sync()
    wait_until(lambda: (report := peer.step()) and report.mixed_with)
    result = peer.last_report.round, float(values[0])
    peer.finish()
    return result


@pytest.mark.parametrize("mode", ["blocking", "overlapped"])
def test_a_peer_that_fell_far_behind_joins_the_current_round_and_takes_its_model(
    make_cluster, mode
):
    ahead, behind = make_cluster(2, patience="3s", every=1, mode=mode).run(fall_behind)
    assert ahead == behind
    assert ahead[0] >= 49
    assert ahead[1] == 0


def die_in_a_round(worker, with_daemon):
    peer, values = join(worker, 20_000_000)
    worker.sync()
    peer.step()
    if worker.rank == 1:
        time.sleep(0.02)
        if with_daemon:
            os.kill(worker.daemon_pids[1], signal.SIGKILL)
        os.kill(os.getpid(), signal.SIGKILL)
    for _ in range(4):
        peer.step()
    return peer.finish(), values.min(), values.max(), hash(values.sum().item())


@pytest.mark.parametrize("with_daemon", [False, True])
@pytest.mark.parametrize("same_host", ["shared-memory", "tcp"])
def test_the_others_outlive_a_peer_killed_in_a_round(make_cluster, same_host, with_daemon):
    # With this patience, waiting for the dead peer even once would hang the test.
    cluster = make_cluster(4, every=1, same_host=same_host, patience="1h")
    trainers = cluster.start_trainers(die_in_a_round, with_daemon)
    results = [trainers[rank].result() for rank in (0, 2, 3)]
    cluster.kill_daemon(1)
    for report, least, most, checksum in results:
        assert report.missed == [1]
        assert 1.5 <= least <= most <= 2  # Between the means with and without its values.
        assert checksum == results[0][3]


def lose_the_daemon(worker):
    peer, values = join(worker)
    warnings = collect_warnings()
    worker.sync()
    worker.sync()  # The test kills or freezes the daemon of rank 0 in between.
    if worker.rank == 0:
        assert [peer.average().missed for _ in range(3)] == [[1]] * 3
        assert "trains alone until its daemon is back" in warnings()
    worker.sync()
    average_until_mixed(peer)
    peer.finish()
    return float(values[0])


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_a_trainer_outlives_its_daemon_and_takes_the_next(make_cluster, fault):
    cluster = make_cluster(2, patience="1s").with_the_test_at_the_barrier()
    trainers = cluster.start_trainers(lose_the_daemon)
    cluster.barrier.wait(60)
    cluster.daemons[0].send_signal(fault)
    cluster.barrier.wait(60)
    cluster.barrier.wait(60)
    cluster.kill_daemon(0)
    cluster.start_daemon(0)
    assert [trainer.result() for trainer in trainers] == [0.5, 0.5]


def train_until_rank_1_is_back(worker):
    peer, values = join(worker)
    values[:] = 42
    peer.average()
    if worker.rank == 1:
        return None
    wait_until(lambda: peer.average().missed)
    worker.sync()
    average_until_mixed(peer)
    return peer.finish().mixed_with


def rejoin(worker):
    worker.sync()
    values = np.full(1_000_000, -1, np.float32)
    peer = gossipd.Peer({"values": values})
    adopted = values.min(), values.max()
    average_until_mixed(peer)
    peer.finish()
    return adopted


@pytest.mark.parametrize("same_host", ["shared-memory", "tcp"])
def test_a_restarted_trainer_copies_the_trained_model(make_cluster, same_host):
    cluster = make_cluster(2, same_host=same_host)
    survivor, first = cluster.start_trainers(train_until_rank_1_is_back)
    first.process.join()
    assert cluster.start_trainer(1, rejoin).result() == (42, 42)
    assert survivor.result() == [1]


def fork_and_die(worker):
    peer, _ = join(worker)
    if worker.rank == 0:
        return peer.average().missed
    if os.fork() == 0:  # As a DataLoader's worker does, it keeps the parent's sockets.
        peer.close()
        worker.sync()
        os._exit(0)
    return os.kill(os.getpid(), signal.SIGKILL)


def test_a_death_is_noticed_while_forked_children_live(make_cluster):
    cluster = make_cluster(2, patience="1h")
    assert cluster.start_trainers(fork_and_die)[0].result() == [1]
    cluster.barrier.wait(60)


def give_up_a_consensus(worker, how):
    peer, values = join(worker)
    if worker.rank == 0 and how == "timeout":
        with pytest.raises(gossipd.GossipError, match=r"timed out.*rank 1 at .*still training"):
            peer.consensus(timeout=0.3)
    elif worker.rank == 0:
        # The timer's thread can only run because the call has released the GIL.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            peer.consensus()
    assert (values == worker.rank).all()
    worker.sync()
    peer.finish()
    with pytest.raises(gossipd.GossipError, match="closed"):
        peer.step()
    return float(values[0])


@pytest.mark.parametrize("how", ["timeout", "interrupt"])
def test_a_wait_can_be_given_up_and_loses_nothing(make_cluster, how):
    assert make_cluster(2).run(give_up_a_consensus, how) == [0.5, 0.5]


def wait_on_a_frozen_daemon(worker):
    peer, _ = join(worker)
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)  # As a profiler does.
    os.kill(worker.daemon_pids[0], signal.SIGSTOP)
    for _ in range(2):
        with pytest.raises(gossipd.GossipError, match="daemon") as error:
            peer.consensus(timeout=0.2)
    signal.setitimer(signal.ITIMER_REAL, 0)
    return str(error.value)


def test_a_timeout_holds_with_a_frozen_daemon_and_a_stream_of_signals(make_cluster):
    assert "timed out" in make_cluster(1, patience="1h").run(wait_on_a_frozen_daemon)[0]


def test_start_up_names_what_is_missing(make_cluster, monkeypatch):
    def failure(**options):
        with pytest.raises(gossipd.GossipError) as error:
            gossipd.Peer({"values": np.zeros(1)}, timeout=1, **options)
        return str(error.value)

    cluster = make_cluster(3, daemons=False)
    monkeypatch.delenv("GOSSIP_CONFIG", raising=False)
    assert "gossipd launch" in failure()
    assert "there is no rank 3" in failure(config=cluster.config, rank=3)
    assert f"gossipd run {cluster.config} --rank 0" in failure(config=cluster.config, rank=0)

    for rank in (0, 1):
        cluster.start_daemon(rank)
        wait_until(lambda rank=rank: "listening" in cluster.log(rank))
    message = failure(config=cluster.config, rank=0)
    assert f"rank 1 at 127.0.0.1:{cluster.ports[1]} (no trainer yet)" in message
    assert f"rank 2 at 127.0.0.1:{cluster.ports[2]} (no connection)" in message
    other_file = cluster.write_config("other.toml", {"every": 1})
    assert "another topology file" in failure(config=other_file, rank=0)


def test_a_rank_takes_one_trainer_at_a_time(make_cluster):
    place = {"config": make_cluster(1).config, "rank": 0}
    with gossipd.Peer({"values": np.zeros(1)}, **place) as peer:
        with pytest.raises(gossipd.GossipError, match="has a trainer already"):
            gossipd.Peer({"values": np.zeros(1)}, **place)
        assert peer.average().missed == []
    for _ in range(20):
        gossipd.Peer({"values": np.zeros(1)}, **place).close()
