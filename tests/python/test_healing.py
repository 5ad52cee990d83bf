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
    getattr(peer, call)()
    result = tensor.tolist()
    if call != "finish":
        peer.finish()
    return result


@pytest.mark.parametrize("call", ["average", "consensus", "finish"])
def test_even_the_finite_part_of_a_diverged_model_is_kept_out(make_cluster, device, call):
    healthy, healed = make_cluster(2).run(diverge, device, call)
    assert healthy == [1, 2, 3]
    # After a round it has the neighbour's latest snapshot, which may be the one before.
    assert healed == healthy or (call == "average" and healed == [0, 0, 0])


def blow_up_before_a_checkpoint(worker):
    model = nn.Linear(3, 1)
    optimizer = torch.optim.Adam(model.parameters())
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
    peer = gossipd.torch.attach(model, optimizer, state={"scheduler": scheduler})
    for _ in range([5, 2][worker.rank]):
        (model(torch.ones(3)).sum() * [1, torch.nan][worker.rank]).backward()
        optimizer.step()
        scheduler.step()
    peer.consensus()
    moments = [each for state in optimizer.state.values() for each in state.values()]
    peer.finish()
    return is_finite(moments), scheduler.last_epoch, optimizer.param_groups[0]["lr"]


def test_a_consensus_heals_the_optimizer_and_leaves_the_schedule(make_cluster):
    assert make_cluster(2).run(blow_up_before_a_checkpoint)[1] == (True, 2, 0.001 / 4)


def pause_to_the_end(worker):
    tensor = torch.zeros(3)
    peer = gossipd.Peer({"tensor": tensor})
    if worker.rank == 1:
        time.sleep(2)
    for _ in range(100):
        tensor += 1 - worker.rank
        peer.step()
    peer.finish()
    return tensor[0].item()


@pytest.mark.parametrize("mode", ["blocking", "overlapped"])
def test_f5_a_peer_that_was_away_to_the_end_goes_on_from_the_others_model(make_cluster, mode):
    assert make_cluster(2, every=1, patience="300ms", mode=mode).run(pause_to_the_end) == [100] * 2


def diverge_alone(_worker):
    warnings = collect_warnings()
    tensor = torch.zeros(3)
    peer = gossipd.Peer({"tensor": tensor})
    tensor[0] = torch.nan
    rounds = [peer.average().round for _ in range(3)]
    peer.consensus()
    tensor.fill_(7)  # As loading a checkpoint does.
    return rounds, peer.average().round, warnings()


def test_with_nobody_to_heal_from_a_peer_says_so_and_can_recover(make_cluster):
    ((rounds, next_round, warnings),) = make_cluster(1).run(diverge_alone)
    assert (rounds, next_round) == ([0, 0, 0], 1)
    assert warnings.count("cannot be healed: no peer has a finite model") == 1
    assert "has found no peer with a finite model in consensus" in warnings
