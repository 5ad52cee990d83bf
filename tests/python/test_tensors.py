"""Tensors as people really have them."""

import gc
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import gossipd
from cluster import GOSSIPD, finished


def differing_tensors(worker, device, difference):
    def zeros(*shape, dtype=torch.float16):
        return torch.zeros(shape, dtype=dtype, device=device)

    tensors = {"first": zeros(4, 6), "second": zeros(4, 6)}
    if worker.rank == 2:
        tensors = {
            "name": {"first": zeros(4, 6), "renamed": zeros(4, 6)},
            "order": dict(reversed(tensors.items())),
            "shape": {**tensors, "second": zeros(6, 4)},
            "type": {**tensors, "second": zeros(4, 6, dtype=torch.bfloat16)},
            "tie": {**tensors, "second": tensors["first"]},
            "count": {"first": zeros(4, 6)},
        }[difference]
    tensors["first"] += worker.rank
    with pytest.raises(gossipd.GossipError) as error:
        gossipd.Peer(tensors)
    assert (tensors["first"] == worker.rank).all()
    return str(error.value)


@pytest.mark.parametrize("difference", ["name", "order", "shape", "type", "tie", "count"])
def test_a_mismatch_names_the_tensor_and_the_peer(make_cluster, device, difference):
    for rank, message in enumerate(make_cluster(3).run(differing_tensors, device, difference)):
        assert '"second"' in message
        assert "rank 2" in message
        assert f"rank {rank}" in message


SHAPE = (6, 37, 3, 5)


def logical_values(rank):
    return torch.randn(SHAPE, generator=torch.Generator().manual_seed(rank))


def strided_tensors(worker, device):
    padded = torch.full((6, 40, 3, 11), 7.0, device=device)
    tensor = [
        torch.empty(SHAPE, device=device),
        torch.empty(SHAPE, device=device, memory_format=torch.channels_last),
        torch.empty(SHAPE[::-1], device=device).permute(3, 2, 1, 0),
        padded[:, 2:39, :, 1::2],
    ][worker.rank]
    strides, address = tensor.stride(), tensor.data_ptr()
    peer = gossipd.Peer({"tensor": tensor.zero_()})
    tensor.copy_(logical_values(worker.rank))
    peer.average()
    assert (tensor.stride(), tensor.data_ptr()) == (strides, address)
    result = tensor.cpu().numpy().copy()
    peer.finish()
    tensor.fill_(7)
    assert (padded == 7).all()
    return result


def test_strides_may_differ_between_peers(make_cluster, device):
    mean = np.mean([logical_values(rank).double().numpy() for rank in range(4)], axis=0)
    for result in make_cluster(4, kind="complete").run(strided_tensors, device):
        np.testing.assert_allclose(result, mean, rtol=0, atol=1e-6)


def tied_tensors(worker, device, views):
    whole = torch.zeros(8, 6, device=device)
    tensors = {
        "same": {"embedding": whole, "head": whole},
        "transposed": {"embedding": whole, "head": whole.T},
        "part": {"row": whole[3], "all": whole},
        "interleaved": {"even": whole[:, ::2], "odd": whole[:, 1::2], "again": whole[:, ::2]},
    }[views]
    peer = gossipd.Peer(tensors)
    whole += 8 * worker.rank
    peer.step()
    peer.step()  # Mixed twice, the correction would carry each peer to the other's values.
    result = whole.cpu().numpy().copy()
    peer.finish()
    return result


@pytest.mark.parametrize("views", ["same", "transposed", "part", "interleaved"])
def test_tied_tensors_are_mixed_once(make_cluster, device, views):
    for result in make_cluster(2, every=1).run(tied_tensors, device, views):
        np.testing.assert_array_equal(result, 4)


def start_from_random_weights(worker, device):
    tensor = logical_values(worker.rank).to(device)
    with gossipd.Peer({"tensor": tensor}) as peer:
        return peer.rank, peer.world_size, tensor.cpu().numpy()


def test_f3_peers_start_from_one_model(make_cluster, device):
    for rank, result in enumerate(make_cluster(4).run(start_from_random_weights, device)):
        assert result[:2] == (rank, 4)
        np.testing.assert_array_equal(result[2], logical_values(0).numpy())


def odd_numpy_tensors(worker):
    tensors = {
        "reversed": np.zeros((5, 3))[::-1],
        "scalar": np.zeros((), np.float32),
        "empty": np.zeros((0, 3), np.float16),
        "counter": np.full(3, worker.rank),
        "mask": np.full(3, worker.rank == 0),
    }
    peer = gossipd.Peer(tensors)
    tensors["reversed"] += np.arange(5)[:, None] * worker.rank
    tensors["scalar"] += worker.rank
    peer.finish()
    return tensors


def test_numpy_arrays_work_and_integers_stay_as_they_are(make_cluster):
    for rank, tensors in enumerate(make_cluster(2).run(odd_numpy_tensors)):
        np.testing.assert_array_equal(tensors["reversed"][:, 0], np.arange(5) / 2)
        assert tensors["scalar"] == 0.5
        assert (tensors["counter"] == rank).all()
        assert (tensors["mask"] == (rank == 0)).all()


def keep_a_mask(worker, device):
    mask = torch.tensor([0, -torch.inf], device=device)
    peer = gossipd.Peer({"mask": mask})
    mask += worker.rank
    report = peer.average()
    peer.finish()
    return report.mixed_with, mask.tolist()


def test_infinities_that_a_model_began_with_are_no_fault(make_cluster, device):
    results = make_cluster(2).run(keep_a_mask, device)
    assert results == [([1 - rank], [0.5, -torch.inf]) for rank in (0, 1)]


def drop_the_tensor(_worker):
    peer = gossipd.Peer({"only": np.ones(10_000_000)})
    gc.collect()
    return peer.finish().mixed_with


def test_the_peer_keeps_its_tensors_alive(make_cluster):
    assert make_cluster(2).run(drop_the_tensor) == [[1], [0]]


BUFFER = np.zeros(10, np.float32)


@pytest.mark.parametrize(
    ("tensors", "cause"),
    [
        ({}, "nothing to average"),
        ({"n": np.zeros(3, np.int64)}, "nothing to average"),
        ({"w": [1.0, 2.0]}, '"w" is a list that cannot be shared'),
        ({"w": np.frombuffer(bytes(8))}, '"w" is read-only'),
        ({"w": np.zeros(3, np.complex64)}, '"w" has complex elements'),
        ({"w": torch.zeros(1).expand(5)}, '"w" has elements that share memory'),
        ({"a": BUFFER[:6], "b": BUFFER[4:]}, '"b" overlaps "a" in part'),
        ({"a": BUFFER, "b": BUFFER.view(np.float16)}, "another type"),
        ({"w": torch.eye(2).to_sparse()}, '"w" is sparse'),
        ({"w" * 2000: BUFFER}, "more than 1024 bytes"),
        ({"w": np.zeros([1] * 17)}, "17 dimensions"),
    ],
)
def test_what_cannot_be_averaged_in_place_is_refused(make_cluster, tensors, cause):
    with pytest.raises(gossipd.GossipError, match=cause):
        gossipd.Peer(tensors, config=make_cluster(1, daemons=False).config, rank=0, timeout=5)


HUGE = """
import os, numpy as np, gossipd
assert os.statvfs("/dev/shm").f_blocks * os.statvfs("/dev/shm").f_frsize == 64 << 20
values = np.zeros(2**31 + 2**20 + 3, np.float16)
peer = gossipd.Peer({"values": values})
# 1009 is a prime, so an offset that wraps at a power of two would show.
rows, last = values[: len(values) // 1009 * 1009].reshape(-1, 1009), values[-3:]
pattern = np.arange(1009, dtype=np.float16)
rows[:], last[:] = 2 * peer.rank * pattern, 14 * peer.rank
assert peer.average().mixed_with
parts = np.array_split(rows[:-1].view(np.uint16), 1000)
print("exact:", all((part == pattern.view(np.uint16)).all() for part in parts), last.tolist())
"""


def test_t5_a_tensor_over_4_gib_with_a_small_dev_shm(make_hosts):
    available = re.search(r"MemAvailable: *(\d+)", Path("/proc/meminfo").read_text())[1]
    if int(available) < 18 << 20:
        pytest.skip("needs 18 GiB of memory")
    shrink = ["sh", "-c", 'mount -t tmpfs -o size=64m tmpfs /dev/shm && exec "$@"', "-"]
    launch = [GOSSIPD, "launch", "-n", "2", "--set", "averaging.patience=60s", "--"]
    output = finished([*make_hosts(1).entrance(0), *shrink, *launch, sys.executable, "-c", HUGE])
    assert output.count("exact: True [7.0, 7.0, 7.0]") == 2
