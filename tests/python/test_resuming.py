"""Checkpoints: `state_dict`, `load_state_dict`, and real models saved with safetensors."""

import os
import re
import sys
import time

import numpy as np
import pytest
import torch

import gossipd
from cluster import EXAMPLES, GOSSIPD, finished, join, step_until

FORMAT_1 = {"format": 1, "steps": 1000}


def resume(worker):
    peer, values = join(worker, 10)
    values[:] = 7
    peer.load_state_dict(FORMAT_1)
    state = peer.state_dict()
    reports = [peer.step() for _ in range(8)]
    peer.finish()
    return state, [report is not None for report in reports], values[0]


def test_all_peers_resume_from_a_saved_state(make_cluster):
    expected = (FORMAT_1, [False, True, False] * 2 + [False, True], 7)
    assert make_cluster(2, mode="blocking", every=3).run(resume) == [expected] * 2


def resume_from_other_checkpoints(worker, is_second_life):
    values, frozen = np.zeros(10), np.zeros((3, 3_000_000))[:, ::-1]  # Several pieces, strided.
    peer = gossipd.Peer({"values": values, "frozen": frozen}, frozen=["frozen"])
    if not is_second_life:
        values[:], frozen[:] = worker.rank + 1, np.arange(3)[:, None] + worker.rank
        peer.load_state_dict({"format": 1, "steps": [100, 200, 0][worker.rank]})
    found = peer.steps, values[0], frozen.min(axis=1).tolist(), frozen.max(axis=1).tolist()
    if not is_second_life:
        worker.sync()
        if worker.rank == 2:
            os._exit(0)
        step_until(peer, lambda: peer.last_report and peer.last_report.finishing)
    peer.finish()
    return found, peer.leads


def test_the_newest_checkpoint_wins_with_its_frozen_tensors(make_cluster):
    cluster = make_cluster(3)
    *stayers, gone = cluster.start_trainers(resume_from_other_checkpoints, False)
    gone.process.join(60)
    (steps, *model), leads = cluster.start_trainer(2, resume_from_other_checkpoints, True).result()
    assert (steps >= 200, model, leads) == (True, [2, [1, 2, 3], [1, 2, 3]], False)
    assert [each.result() for each in stayers] == [
        ((200, *model), each is stayers[0]) for each in stayers
    ]


def resume_after_a_restart(worker, is_first_life):
    peer, values = join(worker, 10)
    if is_first_life and worker.rank == 1:
        os._exit(0)
    worker.sync()
    values[:] = 7
    time.sleep(0.5 if worker.rank == 0 else 0)
    peer.load_state_dict(FORMAT_1)
    peer.finish()
    return peer.steps, values[0]


def test_a_worker_that_restarts_before_the_group_has_resumed_resumes_with_it(make_cluster):
    cluster = make_cluster(2)
    first, gone = cluster.start_trainers(resume_after_a_restart, True)
    gone.process.join(60)
    second = cluster.start_trainer(1, resume_after_a_restart, False)
    assert first.result() == second.result() == (1000, 7)


def train_on(worker, sign, ends_early):
    peer, values = join(worker, 10, steps=5000)
    if worker.rank == 1:
        os._exit(0)
    values[:] = 9
    peer.average()
    worker.sync()
    step_until(peer, lambda: sign.exists() if ends_early else peer.last_report.finishing)
    peer.finish()
    return values[0]


def return_with_an_old_checkpoint(worker, sign):
    peer, values = join(worker, 10)
    sign.touch()
    time.sleep(0.5)
    values[:] = 7
    peer.load_state_dict(FORMAT_1)
    resumed = values[0], peer.steps >= 5000
    peer.finish()
    return resumed


@pytest.mark.parametrize("ends_early", [False, True], ids=["training", "finishing"])
def test_an_old_checkpoint_does_not_pull_the_group_back(make_cluster, tmp_path, ends_early):
    cluster = make_cluster(2).with_the_test_at_the_barrier(1)
    first, gone = cluster.start_trainers(train_on, tmp_path / "joined", ends_early)
    cluster.barrier.wait(60)
    gone.process.join()
    second = cluster.start_trainer(1, return_with_an_old_checkpoint, tmp_path / "joined")
    assert second.result() == (9, True)
    assert first.result() == 9


@pytest.mark.parametrize(
    ("state", "cause"),
    [
        ({"steps": 1}, "not what"),
        ({"format": 2, "steps": 1}, "newer gossipd"),
        ({"format": 1, "steps": -1}, "negative"),
    ],
)
def test_a_bad_state_is_refused(state, cause):
    with gossipd.Peer({"w": np.zeros(1)}) as peer, pytest.raises(ValueError, match=cause):
        peer.load_state_dict(state)


def train_resnet18(worker, folder, until):
    import safetensors.torch
    from transformers import ResNetConfig, ResNetForImageClassification

    torch.set_num_threads(1)
    torch.manual_seed(worker.rank)
    sizes = {"depths": [2, 2, 2, 2], "hidden_sizes": [64, 128, 256, 512], "num_labels": 1000}
    model = ResNetForImageClassification(ResNetConfig(layer_type="basic", **sizes))
    assert sum(each.numel() for each in model.parameters()) == 11_689_512
    optimizer = torch.optim.SGD(model.parameters(), lr=0.002, momentum=0.9)
    peer = gossipd.torch.attach(model, optimizer)
    weights, rest = folder / f"{worker.rank}.safetensors", folder / f"{worker.rank}.pt"
    if weights.exists():
        safetensors.torch.load_model(model, weights)
        for part, state in zip((optimizer, peer), torch.load(rest), strict=True):
            part.load_state_dict(state)

    losses = []
    while peer.steps < until:
        generator = torch.Generator().manual_seed(100 * peer.steps + worker.rank)
        labels = torch.arange(8) % 2
        images = torch.randn(8, 3, 32, 32, generator=generator) + labels.view(-1, 1, 1, 1)
        optimizer.zero_grad()
        losses.append(model(images, labels=labels).loss)
        losses[-1].backward()
        optimizer.step()
        if peer.steps == 4:
            peer.consensus()
    peer.finish()
    safetensors.torch.save_model(model, weights)
    torch.save((optimizer.state_dict(), peer.state_dict()), rest)
    return [loss.item() for loss in losses]


def test_a_resumed_resnet18_ends_as_one_that_was_never_stopped(make_cluster, tmp_path):
    pytest.importorskip("transformers")
    cluster = make_cluster(2, every=2)
    whole, halves = tmp_path / "whole", tmp_path / "halves"
    for folder in (whole, halves):
        folder.mkdir()
    losses = cluster.run(train_resnet18, whole, 8)[0]
    assert losses[-1] < losses[0] / 2
    assert cluster.run(train_resnet18, halves, 4)[0] == losses[:4]
    assert cluster.run(train_resnet18, halves, 8)[0] == losses[4:]
    assert len({file.read_bytes() for file in tmp_path.glob("*/*.safetensors")}) == 1


def test_distilgpt2_trains_saves_and_resumes_under_a_trainer(tmp_path):
    load_file = pytest.importorskip("safetensors.torch").load_file
    command = [GOSSIPD, "launch", "-n", "2", "--set", "averaging.every=2", "--", sys.executable]
    command += [EXAMPLES / "hugging_face.py", "--output", tmp_path, "--batch-size", "2", "--steps"]
    losses = []
    for steps in (3, 7):
        output = finished([*command, str(steps)])
        results = re.findall(rf"step {steps}: loss (\S+), weights sum to (\S+)", output)
        assert results == [results[0]] * 2
        saved = load_file(tmp_path / f"checkpoint-{steps}/model.safetensors")
        total = sum(each.double().sum().item() for each in saved.values())
        assert total == pytest.approx(float(results[0][1]), abs=1e-6)
        losses.append(float(results[0][0]))
    assert losses[1] < losses[0]
    state = torch.load(tmp_path / "checkpoint-7/optimizer.pt", mmap=True)
    assert state["state"][0]["step"] == 7


def train_lora(worker):
    import peft
    import transformers

    torch.manual_seed(worker.rank)
    base = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=2, n_embd=48))
    model = peft.get_peft_model(base, peft.LoraConfig(fan_in_fan_out=True))
    optimizer = torch.optim.AdamW(model.parameters())
    peer = gossipd.torch.attach(model, optimizer)
    for tokens in torch.randint(100, (10, 2, 8)):
        optimizer.zero_grad()
        model(tokens, labels=tokens).loss.backward()
        optimizer.step()
    peer.finish()
    assert base.lm_head.weight is base.transformer.wte.weight
    assert all(each.any() for name, each in model.named_parameters() if "lora_B" in name)
    return torch.nn.utils.parameters_to_vector(model.parameters()).detach().numpy()


def test_lora_ends_with_one_model(make_cluster):
    pytest.importorskip("peft")
    np.testing.assert_array_equal(*make_cluster(2).run(train_lora))
