"""Averaging gradients in place of parameters."""

import os

import numpy as np
import pytest
import torch
from torch import nn

import gossipd
from cluster import collect_warnings


def make_model(seed, device):
    torch.manual_seed(seed)
    layers = {name: nn.Linear(3, 1) for name in ("always", "sometimes", "never")}
    return nn.ModuleDict(layers).double().to(device)


def loss_of(model, rank, step):
    generator = torch.Generator().manual_seed(100 * step + rank)
    inputs = torch.randn(4, 3, generator=generator).to(model["always"].weight)
    used = ["always", "sometimes"] if (rank + step) % 4 == 0 else ["always"]
    return sum(model[name](inputs).square().mean() for name in used)


def vector_of(model):
    return nn.utils.parameters_to_vector(model.parameters()).detach().cpu().numpy()


def train(worker, style, device):
    model = make_model(worker.rank, device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.1)
    peer = gossipd.torch.attach(model, optimizer, average="gradients")
    for step in range(10):

        def closure(step=step):
            optimizer.zero_grad()
            loss_of(model, worker.rank, step).backward()
            if style == "clipped":
                peer.average()
                nn.utils.clip_grad_norm_(model.parameters(), 0.1)

        if style == "closure":
            with pytest.raises(ZeroDivisionError):
                optimizer.step(lambda: 1 / 0)
        optimizer.step(closure if style == "closure" else closure())
    before = vector_of(model)
    assert peer.steps == 10
    peer.finish()
    return before, vector_of(model)


@pytest.mark.parametrize("style", ["plain", "closure", "clipped"])
def test_t6_a_gradient_that_is_none_on_some_ranks_counts_as_zero(make_cluster, style, device):
    model = make_model(0, "cpu")
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.1)
    for step in range(10):
        optimizer.zero_grad()
        (sum(loss_of(model, rank, step) for rank in range(3)) / 3).backward()
        if style == "clipped":
            nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        optimizer.step()
    for vectors in make_cluster(3, kind="complete").run(train, style, device):
        np.testing.assert_allclose(vectors, [vector_of(model)] * 2, rtol=0, atol=1e-9)


def take_one_step(worker, fused, spoilt):
    model = nn.Linear(1, 1, bias=False)
    nn.init.zeros_(model.weight)
    optimizer = torch.optim.SGD(model.parameters(), lr=1, fused=fused)
    scaler = torch.amp.GradScaler("cpu", init_scale=8**worker.rank, enabled=not spoilt)
    warnings = collect_warnings()
    peer = gossipd.torch.attach(model, optimizer, average="gradients")
    scaler.scale(model.weight.sum() * [2, torch.nan if spoilt else 4][worker.rank]).backward()
    scaler.step(optimizer)
    weight = model.weight.item()
    peer.finish()
    return weight, "non-finite gradients" in warnings()


@pytest.mark.parametrize("fused", [False, True])
def test_each_rank_may_have_its_own_loss_scale(make_cluster, fused):
    assert make_cluster(2).run(take_one_step, fused, False) == [(-3, False)] * 2


def test_non_finite_gradients_are_named_and_all_skip_the_step(make_cluster):
    assert make_cluster(2).run(take_one_step, False, True) == [(0, False), (0, True)]


def overflow_on_one_rank(worker, style):
    model = make_model(0, "cpu").float()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.1, fused=style == "fused")
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
    scaler, warnings = torch.amp.GradScaler("cpu"), collect_warnings()
    peer = gossipd.torch.attach(model, optimizer, average="gradients")
    for step in range(8):
        optimizer.zero_grad()
        factor = torch.inf if (worker.rank, step) == (1, 3) else 1
        scaler.scale(loss_of(model, worker.rank, step) * factor).backward()
        if style == "by hand":
            scaler.unscale_(optimizer)
            peer.average()
        scaler.step(optimizer)
        scaler.update()
        scheduler.step()
    vector = vector_of(model)
    peer.finish()
    return vector, "another learning rate" in warnings()


@pytest.mark.parametrize("style", ["fused", "by hand"])
def test_replicas_stay_equal_through_an_overflow(make_cluster, style):
    (first, warned), (second, _) = make_cluster(2).run(overflow_on_one_rank, style)
    np.testing.assert_allclose(first, second, atol=1e-5)
    assert not warned


def test_schedules_that_an_overflow_has_put_out_of_step_are_named(make_cluster):
    assert all(warned for _, warned in make_cluster(2).run(overflow_on_one_rank, "in the step"))


def hold_still(worker, seed):
    model = make_model(seed, "cpu")
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    peer = gossipd.torch.attach(model, optimizer, average="gradients")
    if seed == 1:
        os._exit(0)
    began_with = vector_of(model)
    while seed == 0 and not (peer.last_report and peer.last_report.finishing):
        loss_of(model, 0, 0).backward()
        optimizer.step()
        if peer.steps == 1:
            worker.sync()
    peer.finish()
    return began_with


def test_a_joiner_gets_the_parameters_and_not_the_gradients(make_cluster):
    cluster = make_cluster(2).with_the_test_at_the_barrier(1)
    first, gone = (cluster.start_trainer(rank, hold_still, rank) for rank in (0, 1))
    cluster.barrier.wait(60)
    gone.process.join()
    np.testing.assert_array_equal(cluster.start_trainer(1, hold_still, 2).result(), first.result())


def try_to_attach(_worker):
    with pytest.raises(gossipd.GossipError) as error:
        train(_worker, "plain", "cpu")
    return str(error.value)


def test_a_graph_on_which_replicas_would_drift_is_refused(make_cluster):
    assert all('kind = "complete"' in each for each in make_cluster(3).run(try_to_attach))
