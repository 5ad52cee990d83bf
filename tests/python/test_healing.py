"""A worker whose training has blown up."""

import time

import pytest
import torch
from torch import nn

import gossipd
from cluster import collect_warnings


def is_finite(tensors):
    return all(tensor.isfinite().all() for tensor in tensors)


def blow_up(worker, device):
    warnings = collect_warnings()
    model = nn.Sequential(nn.Linear(600, 600), nn.Linear(600, 1)).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-4)
    peer = gossipd.torch.attach(model, optimizer)
    finite = []
    for step in range(60):
        loss = model(torch.randn(4, 600, device=device)).square().mean()
        optimizer.zero_grad()
        (loss * (torch.nan if (worker.rank, step) == (1, 9) else 1)).backward()
        optimizer.step()
        finite.append(is_finite(model.parameters()))
        time.sleep(0.01)
    moments = [each for state in optimizer.state.values() for each in state.values()]
    peer.finish()
    return finite, is_finite(moments), peer.steps, warnings()


@pytest.mark.parametrize("same_host", ["shared-memory", "tcp"])
@pytest.mark.parametrize("mode", ["blocking", "overlapped"])
def test_f2_nan_is_kept_out_and_its_maker_is_named_and_healed(
    make_cluster, device, mode, same_host
):
    cluster = make_cluster(3, every=2, mode=mode, same_host=same_host)
    for rank, (finite, moments_finite, steps, warnings) in enumerate(cluster.run(blow_up, device)):
        assert (moments_finite, steps) == (True, 60)
        if rank == 1:
            assert all(finite[11:])
            assert 'rank 1 has non-finite values in "0.weight"' in warnings
            assert "has been healed" in warnings
        else:
            assert all(finite)
            assert "keeps out the model of rank 1" in warnings


def diverge(worker, device, call):
    tensor = torch.zeros(3, device=device)
    peer = gossipd.Peer({"tensor": tensor})
    tensor += torch.tensor([[1, 2, 3], [torch.nan, -torch.inf, 1e30]], device=device)[worker.rank]
    report = getattr(peer, call)()
    result = tensor.tolist()
    if call != "finish":
        peer.finish()
    return report.missed, result


@pytest.mark.parametrize("call", ["average", "consensus", "finish"])
def test_even_the_finite_part_of_a_diverged_model_is_kept_out(make_cluster, device, call):
    healthy, sick = make_cluster(2).run(diverge, device, call)
    assert healthy == ([1], [1, 2, 3])
    assert sick[1] == [1, 2, 3]


def all_diverge(worker):
    warnings = collect_warnings()
    tensor = torch.zeros(3)
    peer = gossipd.Peer({"tensor": tensor})
    tensor[0] = torch.nan
    assert [peer.average().mixed_with for _ in range(3)] == [[]] * 3
    worker.sync()
    if worker.rank == 0:
        tensor.fill_(7)  # As loading a checkpoint does.
    while not peer.average().mixed_with:
        time.sleep(0.01)
    peer.finish()
    return tensor.tolist(), warnings()


def test_with_nobody_to_heal_from_a_peer_says_so_and_tries_again(make_cluster):
    for values, warnings in make_cluster(2).run(all_diverge):
        assert values == [7, 7, 7]
        assert "cannot be healed" in warnings
