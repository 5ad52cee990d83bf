"""Who does not belong to the job gets nothing and changes nothing."""

import socket
import stat
import subprocess

import numpy as np
import pytest

import gossipd
from cluster import GOSSIPD, wait_until


def try_to_start(worker):
    values = np.full(10, float(worker.rank))
    with pytest.raises(gossipd.GossipError, match="timed out") as error:
        gossipd.Peer({"values": values}, timeout=1.5)
    assert (values == worker.rank).all()
    return str(error.value)


def take_the_mean(worker):
    values = np.zeros(10)
    peer = gossipd.Peer({"values": values})
    values += worker.rank
    peer.finish()
    return values[0]


def test_ranks_that_start_at_once_make_one_private_key(make_cluster):
    cluster = make_cluster(6)
    assert cluster.run(take_the_mean) == [2.5] * 6
    (key,) = (cluster.folder / "gossipd").iterdir()
    assert key.name == "default.key"
    assert stat.S_IMODE(key.stat().st_mode) == 0o600
    assert key.read_text().strip() not in cluster.log(0)


@pytest.mark.parametrize("stranger", ["other key", "no key"])
def test_a_daemon_without_the_key_is_kept_out_until_it_has_it(make_cluster, stranger):
    cluster = make_cluster(2, daemons=False)
    cluster.start_daemon(0)
    if stranger == "other key":
        cluster.start_daemon(1, GOSSIP_KEY_FILE=str(cluster.folder / "other.key"))
    else:
        cluster.start_daemon(1, cluster.write_config("open.toml", {"security": "none"}))
    assert all("no connection" in message for message in cluster.run(try_to_start))
    wait_until(lambda: "a copy of the key file" in cluster.log(0))

    cluster.kill_daemon(1)
    cluster.start_daemon(1)
    assert cluster.run(take_the_mean) == [0.5, 0.5]


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"job": "other"}, 'belongs to job "other"'),
        ({"kind": "ring"}, "a topology file with other"),
    ],
)
def test_a_daemon_with_another_file_is_refused(make_cluster, setting, cause):
    cluster = make_cluster(2, daemons=False, security="none")
    theirs = cluster.write_config("theirs.toml", {"security": "none", **setting})
    cluster.start_daemon(0)
    cluster.start_daemon(1, theirs)
    trainers = [
        cluster.start_trainer(0, try_to_start),
        cluster.start_trainer(1, try_to_start, config=theirs),
    ]
    assert cause in trainers[0].result()
    trainers[1].result()


@pytest.mark.parametrize("security", ["curve", "none"])
def test_stray_bytes_do_no_harm(make_cluster, security):
    cluster = make_cluster(2, security=security)
    wait_until(lambda: "listening" in cluster.log(0))
    for noise in (b"GET / HTTP/1.1\r\n\r\n", np.random.default_rng(0).bytes(5000), b"\xff" * 64):
        with socket.create_connection(("127.0.0.1", cluster.ports[0])) as stray:
            stray.sendall(noise)
    assert cluster.run(take_the_mean) == [0.5, 0.5]


def failure_of_daemon(cluster, key_file):
    done = subprocess.run(
        [GOSSIPD, "run", cluster.config, "--rank", "0"],
        env={"GOSSIP_KEY_FILE": str(key_file)},
        capture_output=True,
        text=True,
        timeout=10,
    )
    assert done.returncode == 1
    return done.stderr


def test_a_daemon_that_cannot_start_says_why(make_cluster):
    cluster = make_cluster(1, daemons=False)
    key = cluster.folder / "job.key"
    key.write_text("not a key")
    key.chmod(0o644)
    assert "chmod 600" in failure_of_daemon(cluster, key)
    key.chmod(0o600)
    assert "is not a key file" in failure_of_daemon(cluster, key)
    key.unlink()

    with socket.create_server(("127.0.0.1", cluster.ports[0])):
        assert "Address already in use" in failure_of_daemon(cluster, key)
    cluster.start_daemon(0)
    wait_until(lambda: "listening" in cluster.log(0))
    assert "running on this host already" in failure_of_daemon(cluster, key)
