"""A Lightning Trainer on each worker, each with one device.

gossipd launch -n 2 -- python examples/lightning_callback.py
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import lightning
import torch
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from torch import nn
from torch.utils.data import DataLoader, Sampler, TensorDataset

import gossipd


class GossipCallback(lightning.Callback):
    peer: gossipd.torch.AttachedPeer
    steps = 0  # Not `trainer.global_step`, which counts the steps of each optimizer.

    def on_train_start(self, trainer: lightning.Trainer, module: lightning.LightningModule) -> None:
        self.peer = gossipd.torch.attach(module, trainer.optimizers, steps=self.steps)

    def on_train_end(self, trainer: lightning.Trainer, module: lightning.LightningModule) -> None:
        self.peer.finish()

    def state_dict(self) -> dict[str, int]:
        return self.peer.state_dict()

    def load_state_dict(self, state_dict: dict[str, int]) -> None:
        self.steps = state_dict["steps"]


class OwnBatches(Sampler[list[int]]):
    """A worker's rank is known only once training has begun, which is when this is read."""

    def __len__(self) -> int:
        return trainer.max_steps * trainer.accumulate_grad_batches

    def __iter__(self) -> Iterator[list[int]]:
        per_step = trainer.accumulate_grad_batches
        yield from gossip.peer.batches(dataset, batch_size=32, epochs=1000, per_step=per_step)


class Classifier(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 2))

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        return nn.functional.cross_entropy(self.layers(batch[0]), batch[1])

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=0.01)


parser = argparse.ArgumentParser(description="Train a small classifier by gossip.")
parser.add_argument("--steps", type=int, default=400)
parser.add_argument("--checkpoint", type=Path, help="a file to save to, and to resume from")
args = parser.parse_args()

points = torch.randn(8192, 2, generator=torch.Generator().manual_seed(0))
dataset = TensorDataset(points, (points.prod(dim=1) > 0).long())
model, gossip = Classifier(), GossipCallback()
trainer = lightning.Trainer(
    devices=1,
    plugins=LightningEnvironment(),  # Or Lightning would take Slurm's ranks for its own.
    callbacks=gossip,
    max_steps=args.steps,
    logger=False,
    enable_checkpointing=False,
    enable_progress_bar=False,
)
saved = args.checkpoint if args.checkpoint and args.checkpoint.exists() else None
trainer.fit(model, DataLoader(dataset, batch_sampler=OwnBatches()), ckpt_path=saved)
if args.checkpoint and gossip.peer.leads:
    trainer.save_checkpoint(args.checkpoint)

accuracy = (model.layers(points).argmax(dim=1) == dataset.tensors[1]).float().mean()
checksum = sum(each.double().sum().item() for each in model.parameters())
print(f"step {gossip.peer.steps}: accuracy {accuracy:.1%}, weights sum to {checksum:.9f}")
