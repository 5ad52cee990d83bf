"""The arithmetic of rounds and meetings, against NumPy in double precision."""

import numpy as np
import pytest
import torch

import gossipd

LENGTH = 700_001  # Several shards, and not a whole number of anything.
TYPES = [torch.float32, torch.float64, torch.bfloat16, torch.float16]


def values_of(rank, dtype=torch.float32):
    generator = torch.Generator().manual_seed(rank)
    return (2 * torch.rand(LENGTH, generator=generator, dtype=torch.float64) - 1).to(dtype)


def as_double(tensor):
    return tensor.cpu().double().numpy().copy()


def stacked(size, dtype=torch.float32):
    return np.stack([as_double(values_of(rank, dtype)) for rank in range(size)])


def join_apart(worker, device, dtypes=(torch.float32,)):
    tensors = {str(dtype): torch.zeros(LENGTH, dtype=dtype, device=device) for dtype in dtypes}
    peer = gossipd.Peer(tensors)
    for tensor in tensors.values():
        tensor.copy_(values_of(worker.rank, tensor.dtype))
    return peer, list(tensors.values())


def matrix_of(kind, size, number, reports):
    identity = np.eye(size)
    if kind == "ring":
        return (identity + np.roll(identity, 1, 0) + np.roll(identity, -1, 0)) / 3
    if kind == "complete":
        return np.full((size, size), 1 / size)
    if kind == "base2":  # A hypercube, for a power of two.
        return (identity + identity[np.arange(size) ^ (1 << number % int(np.log2(size)))]) / 2
    partners = [(report.mixed_with or [rank])[0] for rank, report in enumerate(reports)]
    assert [partners[partner] for partner in partners] == list(range(size))
    assert sum(partner == rank for rank, partner in enumerate(partners)) == size % 2
    return (identity + identity[partners]) / 2


def blocking_rounds(worker, device, dtypes, rounds):
    peer, tensors = join_apart(worker, device, dtypes)
    reports = [peer.average() for _ in range(rounds)]
    result = [as_double(tensor) for tensor in tensors]
    peer.finish()
    return reports, result


@pytest.mark.parametrize(
    "network",
    [{}, {"same_host": "tcp"}, {"same_host": "tcp", "security": "none"}],
    ids=["shared-memory", "curve", "tcp"],
)
@pytest.mark.parametrize(
    ("kind", "size"), [("base2", 4), ("ring", 5), ("complete", 4), ("random", 5)]
)
def test_blocking_rounds_equal_w_x(make_cluster, device, network, kind, size):
    rounds = 3
    results = make_cluster(size, kind=kind, **network).run(blocking_rounds, device, TYPES, rounds)
    product = np.eye(size)
    for number in range(rounds):
        reports = [reports[number] for reports, _ in results]
        matrix = matrix_of(kind, size, number, reports)
        product = matrix @ product
        for rank, report in enumerate(reports):
            others = [other for other in np.flatnonzero(matrix[rank]) if other != rank]
            assert (report.round, report.mixed_with, report.missed) == (number, others, [])
    for index, dtype in enumerate(TYPES):
        actual = np.stack([tensors[index] for _, tensors in results])
        error = np.abs(actual - product @ stacked(size, dtype)).max()
        assert error <= rounds * torch.finfo(dtype).eps, dtype


@pytest.mark.parametrize("size", range(2, 10))
def test_base2_gives_the_exact_mean(make_cluster, device, size):
    rounds = int(2 * np.log2(size) + 2)
    results = make_cluster(size).run(blocking_rounds, device, [torch.float64], rounds)
    mean = stacked(size, torch.float64).mean(axis=0)
    for _, (actual,) in results:
        np.testing.assert_allclose(actual, mean, rtol=0, atol=1e-14)


def test_the_report_has_the_distance_to_the_neighbour(make_cluster, device):
    results = make_cluster(2).run(blocking_rounds, device, [torch.float32], 2)
    ours, theirs = stacked(2)
    first, second = results[0][0]
    assert first.distance == pytest.approx(
        np.linalg.norm(theirs - ours) / np.linalg.norm(ours), rel=1e-4
    )
    assert second.distance < 1e-6


def take_steps(worker, device, steps):
    peer, (tensor,) = join_apart(worker, device, [torch.float64])
    history, reported = [], []
    for step in range(1, steps + 1):
        tensor += step * (worker.rank + 1)
        if peer.step() is not None:
            reported.append(step)
        history.append(as_double(tensor[::5003]))
    peer.finish()
    return history, reported, as_double(tensor)


@pytest.mark.parametrize("same_host", ["shared-memory", "tcp"])
@pytest.mark.parametrize("mode", ["overlapped", "blocking"])
@pytest.mark.parametrize("kind", ["base2", "ring"])
def test_steps_are_neither_lost_nor_doubled(make_cluster, device, kind, mode, same_host):
    size, every, steps = 4, 3, 20
    cluster = make_cluster(size, kind=kind, mode=mode, every=every, same_host=same_host)
    results = cluster.run(take_steps, device, steps)

    start = stacked(size, torch.float64)
    expected, pending = start[:, ::5003].copy(), 0
    for step in range(1, steps + 1):
        expected += step * np.arange(1, size + 1)[:, None]
        if step % every == 0:
            expected += pending
            pending = matrix_of(kind, size, step // every - 1, None) @ expected - expected
            if mode == "blocking":
                expected, pending = expected + pending, 0
        actual = [history[step - 1] for history, _, _ in results]
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-11)

    all_steps = sum(range(steps + 1)) * np.mean(range(1, size + 1))
    for _, reported, final in results:
        assert reported == list(range(every if mode == "blocking" else 2 * every, steps, every))
        np.testing.assert_allclose(final, start.mean(axis=0) + all_steps, rtol=0, atol=1e-11)


def hold_consensus(worker, device):
    peer, tensors = join_apart(worker, device, TYPES)
    report = peer.consensus()
    result = [as_double(tensor) for tensor in tensors]
    assert peer.average().missed == []
    peer.finish()
    return report, result


@pytest.mark.parametrize("same_host", ["shared-memory", "tcp"])
@pytest.mark.parametrize("size", [1, 2, 5])
def test_consensus_is_the_mean_rounded_once_and_the_same_everywhere(
    make_cluster, device, size, same_host
):
    results = make_cluster(size, same_host=same_host).run(hold_consensus, device)
    for rank, (report, tensors) in enumerate(results):
        assert report.mixed_with == [other for other in range(size) if other != rank]
        for dtype, actual, first in zip(TYPES, tensors, results[0][1], strict=True):
            np.testing.assert_array_equal(actual, first)
            half_an_ulp = torch.finfo(dtype).eps / 2
            least = max(1e-15, torch.finfo(dtype).smallest_normal * half_an_ulp)
            mean = stacked(size, dtype).mean(axis=0)
            np.testing.assert_allclose(actual, mean, rtol=1.001 * half_an_ulp, atol=1.001 * least)


def take_uneven_steps(worker, counts):
    values = np.zeros(10)
    peer = gossipd.Peer({"values": values})
    for _ in range(counts[worker.rank]):
        values += 1
        peer.step()
    return peer.finish(), values


@pytest.mark.parametrize("mode", ["overlapped", "blocking"])
def test_uneven_step_counts_end_with_the_mean(make_cluster, mode):
    for _, values in make_cluster(3, mode=mode).run(take_uneven_steps, [100, 103, 150]):
        np.testing.assert_allclose(values, (100 + 103 + 150) / 3)


def test_peers_that_stopped_long_ago_do_not_drag_the_result_back(make_cluster):
    results = make_cluster(3, mode="blocking").run(take_uneven_steps, [100, 103, 500])
    assert [report.mixed_with for report, _ in results] == [[2], [2], []]
    assert [report.missed for report, _ in results] == [[1], [0], [0, 1]]
    for _, values in results:
        np.testing.assert_array_equal(values, 500)


def mapped_segments(_worker):
    with gossipd.Peer({"values": np.ones(LENGTH)}) as peer, open("/proc/self/maps") as maps:
        peer.consensus()
        return maps.read().count("memfd:gossip")


@pytest.mark.parametrize(("same_host", "segments"), [("shared-memory", 2), ("tcp", 1)])
def test_peers_on_one_host_read_each_others_memory(make_cluster, same_host, segments):
    assert make_cluster(2, same_host=same_host).run(mapped_segments) == [segments] * 2
