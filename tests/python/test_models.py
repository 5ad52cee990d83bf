"""`attach` on what real models and training loops do."""

import contextlib
import os

import numpy as np
import pytest
import torch
from torch import nn

import gossipd
from cluster import collect_warnings, step_until


def values_of(model):
    return {
        name.replace("_orig_mod.", ""): tensor.cpu().double().numpy().copy()
        for name, tensor in model.state_dict().items()
    }


def require_equal(first, second):
    assert first.keys() == second.keys()
    for name in first:
        np.testing.assert_array_equal(first[name], second[name], err_msg=name)


def bytes_sent():
    with open("/proc/net/dev") as table:
        return sum(int(line.split()[9]) for line in table if "eth0" in line)


def make_mixed_model(seed, device):
    torch.manual_seed(seed)
    model = nn.Sequential(nn.Linear(1000, 1000), nn.BatchNorm1d(1000), nn.Linear(1000, 1))
    model[0].requires_grad_(False)
    model[0].weight.data = model[0].weight.data.t()
    model.register_buffer("mask", torch.rand(100_000) > 0.5)
    return model.to(device)


def mix_a_mixed_model(worker, device):
    model = make_mixed_model(worker.rank, device)
    peer = gossipd.torch.attach(model, torch.optim.SGD(model.parameters()))
    worker.sync()
    sent = bytes_sent()
    model[1].running_mean += worker.rank
    model[1].num_batches_tracked += worker.rank
    for _ in range(10):
        peer.average()
    peer.finish()
    return values_of(model), bytes_sent() - sent


def check_mixed_models(results):
    expected = values_of(make_mixed_model(0, "cpu"))
    expected["1.running_mean"] += 1
    for rank, (values, _) in enumerate(results):
        expected["mask"] = make_mixed_model(rank, "cpu").mask.numpy()
        expected["1.num_batches_tracked"] = rank
        require_equal(values, expected)


def test_t4_statistics_are_mixed_and_frozen_weights_are_the_first_ranks(make_cluster, device):
    cluster = make_cluster(3, kind="complete")
    results = cluster.run(mix_a_mixed_model, device)
    for values, _ in results:
        values["1.running_mean"] = values["1.running_mean"].round(5)
    check_mixed_models(results)


def test_t4_only_what_trains_is_sent(make_hosts, make_cluster):
    trained_bytes = 4 * 5001
    for _, sent in make_cluster(2, hosts=make_hosts(2)).run(mix_a_mixed_model, "cpu"):
        assert 10 * trained_bytes < sent < 20 * trained_bytes


def join_with_other_frozen_weights(worker, device, seed):
    model = make_mixed_model(seed, device)
    optimizer = torch.optim.Adam(model.parameters())
    peer = gossipd.torch.attach(model, optimizer)
    if seed == 1:
        os._exit(0)
    if seed == 0:
        model(torch.randn(2, 1000, device=device)).sum().backward()
        optimizer.step()
        worker.sync()
        step_until(peer, lambda: peer.last_report and peer.last_report.finishing)
    peer.finish()
    return values_of(model[0]), len(optimizer.state)


def test_a_joiner_gets_the_frozen_weights_with_the_optimizers_state(make_cluster, device):
    cluster = make_cluster(2).with_the_test_at_the_barrier(1)
    first, gone = (
        cluster.start_trainer(r, join_with_other_frozen_weights, device, r) for r in (0, 1)
    )
    cluster.barrier.wait(60)
    gone.process.join()
    values, entries = cluster.start_trainer(1, join_with_other_frozen_weights, device, 2).result()
    require_equal(values, values_of(make_mixed_model(0, "cpu")[0]))
    assert entries == first.result()[1] == 4


def make_convolutional_model(seed, device):
    torch.manual_seed(seed)
    layers = [nn.Conv2d(3, 4, 3), nn.Tanh(), nn.Conv2d(4, 2, 3), nn.Flatten()]
    return nn.Sequential(*layers).to(device)


def images_for(rank, step, device):
    generator = torch.Generator().manual_seed(100 * step + rank)
    return torch.randn(4, 3, 6, 6, generator=generator).to(device)


def train_in_a_style(worker, style, device):
    """Each is plain SGD on two batches a step, however it is written. Rank 1 may differ from 0."""
    odd = worker.rank == 1
    model = make_convolutional_model(worker.rank, "cpu" if style == "moved" else device)
    groups = [{"params": model[0].parameters()}, {"params": model[2].parameters()}]
    several = style == "several optimizers"
    optimizers = [
        torch.optim.SGD(each, lr=0.1)
        for each in ([groups[:1], groups[1:]] if several else [groups])
    ]
    steps = [optimizer.step for optimizer in optimizers]
    if style == "channels_last" and odd:
        model.to(memory_format=torch.channels_last)
    if style == "compiled" and odd:
        model = torch.compile(model, backend="aot_eager")
    peer = gossipd.torch.attach(model, optimizers)
    if style == "compiled":
        torch._dynamo.config.fail_on_recompile_limit_hit = True
        steps = [torch.compile(lambda: optimizers[0].step(), backend="aot_eager")]

    for step in range(12):
        if style == "moved":
            layout = torch.channels_last if step % 2 else torch.contiguous_format
            model.to(device, memory_format=layout)
        model.zero_grad()
        batches = [images_for(2 * worker.rank + part, step, device) for part in (0, 1)]
        for batch in batches if style == "accumulation" else [torch.cat(batches)]:
            (model(batch).square().sum() / 64).backward()
        for take_step in steps:
            take_step()
    assert peer.steps == 12
    values = values_of(model)
    peer.finish()
    return values


@pytest.mark.parametrize(
    "style", ["channels_last", "several optimizers", "accumulation", "compiled", "moved"]
)
def test_every_style_equals_sgd_on_all_the_data(make_cluster, style, device):
    model = make_convolutional_model(0, "cpu")
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(12):
        optimizer.zero_grad()
        batch = torch.cat([images_for(part, step, "cpu") for part in range(4)])
        (model(batch).square().sum() / 128).backward()
        optimizer.step()
    tolerance = 1e-6 if device == "cpu" else 1e-3  # cuDNN's convolutions use TF32.
    for values in make_cluster(2, mode="blocking", every=1).run(train_in_a_style, style, device):
        for name, expected in values_of(model).items():
            np.testing.assert_allclose(values[name], expected, rtol=0, atol=tolerance)


def replace_the_tensors(worker, device):
    model = nn.BatchNorm1d(2).to(device)
    peer = gossipd.torch.attach(model, torch.optim.SGD(model.parameters()))
    model.bias.data += worker.rank
    for _ in range(2):
        model.bias.data = model.bias.data.clone()
        model.running_mean = model.running_mean + worker.rank
        peer.step()
    bias = model.bias.tolist()
    peer.finish()
    return bias, model.running_mean.tolist()


def test_a_round_in_flight_reaches_tensors_that_have_moved(make_cluster, device):
    assert make_cluster(2, every=1).run(replace_the_tensors, device) == [([0.5, 0.5], [1, 1])] * 2


def be_healed_under_a_numpy_schedule(worker):
    model = nn.Linear(2, 2)
    optimizer = torch.optim.SGD(model.parameters())
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, np.cos)
    warnings = collect_warnings()
    peer = gossipd.torch.attach(model, optimizer, state={"scheduler": scheduler})
    model.bias.data *= [1, torch.nan][worker.rank]
    peer.finish()
    return model.bias.isfinite().all().item(), "has been healed" in warnings()


def test_numpy_numbers_in_the_state_can_be_handed_over(make_cluster):
    assert make_cluster(2).run(be_healed_under_a_numpy_schedule) == [(True, False), (True, True)]


def test_what_would_fail_later_is_refused_at_once():
    model = nn.Linear(2, 2)
    optimizer = torch.optim.SGD([{"params": model.parameters(), "note": np.zeros(3)}])
    with pytest.raises(gossipd.GossipError, match="a joiner could not get"):
        gossipd.torch.attach(model, optimizer)
    model = nn.LazyLinear(2)
    with pytest.raises(gossipd.GossipError, match="run a forward pass"):
        gossipd.torch.attach(model, torch.optim.SGD(model.parameters()))


def test_weights_may_begin_at_any_byte():
    model = nn.Linear(2, 1)
    model.weight.data = torch.frombuffer(bytearray(9), dtype=torch.float32, offset=1).view(1, 2)
    model.weight.data += 3
    gossipd.torch.attach(model, torch.optim.SGD(model.parameters())).finish()
    assert model.weight.tolist() == [[3, 3]]


def train_in_low_precision(worker, style, device):
    torch.manual_seed(worker.rank)
    dtype = torch.bfloat16 if style == "pure bf16" else torch.float32
    model = nn.Linear(8, 1).to(device, dtype)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.05, fused=style == "fused")
    scaler = torch.amp.GradScaler(device, init_scale=4, enabled=dtype == torch.float32)
    warnings = collect_warnings()
    peer = gossipd.torch.attach(model, optimizer)
    for step in range(200):
        inputs = torch.randn(16, 8).to(device, dtype)
        with (
            torch.autocast(device, torch.float16)
            if scaler.is_enabled()
            else contextlib.nullcontext()
        ):
            loss = (model(inputs) - inputs[:, :1]).square().mean()
        overflows = scaler.is_enabled() and worker.rank == 0 and step in (7, 50, 51)
        optimizer.zero_grad()
        scaler.scale(loss * (torch.inf if overflows else 1)).backward()
        scaler.step(optimizer)
        scaler.update()
        if step == 100:
            peer.consensus()
    rounds = peer.last_report.round
    peer.finish()
    return values_of(model), peer.steps, rounds, warnings()


@pytest.mark.parametrize("mode", ["overlapped", "blocking"])
@pytest.mark.parametrize("style", ["scaler", "fused", "pure bf16"])
def test_t8_averaging_goes_on_when_one_rank_skips_steps(make_cluster, style, mode, device):
    results = make_cluster(2, mode=mode, every=2).run(train_in_low_precision, style, device)
    require_equal(results[0][0], results[1][0])
    np.testing.assert_allclose(results[0][0]["weight"], np.eye(1, 8), atol=0.03)
    assert [steps for _, steps, _, _ in results] == [197 if style == "scaler" else 200, 200]
    for _, _, rounds, warnings in results:
        assert rounds >= 96
        assert "non-finite" not in warnings


class MasterSGD(torch.optim.Optimizer):
    def __init__(self, parameters, where):
        super().__init__(parameters, {})
        self.where, self.masters = where, {}
        if where == "attribute":
            self.masters = {p: {"copy": p.detach().float()} for p in self.param_groups[0]["params"]}

    @torch.no_grad()
    def step(self):
        for parameter in self.param_groups[0]["params"]:
            entry = (self.masters if self.where == "attribute" else self.state)[parameter]
            parameter.copy_(entry.setdefault("copy", parameter.float()).sub_(0.01))


@pytest.mark.parametrize("where", ["attribute", "state"])
def test_t7_master_weights_are_refused_before_any_average_is_lost(where):
    def train():
        model = nn.Linear(4, 4).bfloat16()
        optimizer = MasterSGD(model.parameters(), where)
        with gossipd.torch.attach(model, optimizer):
            for _ in range(8):
                optimizer.step()

    with pytest.raises(gossipd.GossipError, match="keeps master weights"):
        train()


@pytest.mark.parametrize(("count", "size"), [(100, 8), (7, 3), (64, 16)])
def test_batches_split_each_epoch_and_resume(make_cluster, count, size):
    results = make_cluster(3).run(list_batches, count, size)
    per_epoch = len(results[0][0]) // 2
    epochs = [
        [index for whole, _ in results for batch in whole[part] for index in batch]
        for part in (slice(per_epoch), slice(per_epoch, None))
    ]
    assert epochs[0] != epochs[1]
    for indices in epochs:
        assert set(indices) == set(range(count))
        assert len(indices) < count + 3
    for whole, rests in results:
        assert rests == [(len(whole), whole[2 * n :]) for n in range(8)]


def list_batches(_worker, count, size):
    model = nn.Linear(1, 1)
    peer = gossipd.torch.attach(model, torch.optim.SGD(model.parameters()))
    batches = peer.batches(range(count), size, epochs=2, per_step=2)
    whole, rests = list(batches), []
    for _ in range(8):
        rests.append((len(batches), list(batches)))
        peer.step()
    return whole, rests
