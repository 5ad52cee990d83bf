"""A Lightning Trainer on each worker, each with one device.

gossipd launch -n 2 -- python examples/lightning_callback.py
"""

import lightning
import torch
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import gossipd


class GossipCallback(lightning.Callback):
    peer: gossipd.torch.AttachedPeer | None = None

    def join(self, trainer: lightning.Trainer) -> gossipd.torch.AttachedPeer:
        """Lightning asks for the data, which needs the rank, before training starts."""
        if self.peer is None:
            module, steps = trainer.lightning_module, trainer.global_step
            self.peer = gossipd.torch.attach(module, trainer.optimizers, steps=steps)
        return self.peer

    def on_train_start(self, trainer: lightning.Trainer, _: lightning.LightningModule) -> None:
        self.join(trainer)

    def on_train_end(self, trainer: lightning.Trainer, _: lightning.LightningModule) -> None:
        self.join(trainer).finish()


class Classifier(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 2))

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        return nn.functional.cross_entropy(self.layers(batch[0]), batch[1])

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=0.01)

    def train_dataloader(self) -> DataLoader[tuple[torch.Tensor, ...]]:
        batches = gossip.join(self.trainer).batches(dataset, batch_size=32, epochs=3)
        return DataLoader(dataset, batch_sampler=batches)


points = torch.randn(8192, 2, generator=torch.Generator().manual_seed(0))
dataset = TensorDataset(points, (points.prod(dim=1) > 0).long())
model, gossip = Classifier(), GossipCallback()
trainer = lightning.Trainer(
    devices=1,
    plugins=LightningEnvironment(),  # Or Lightning would take Slurm's ranks for its own.
    callbacks=gossip,
    max_epochs=1,  # The batches hold all three.
    logger=False,
    enable_checkpointing=False,
    enable_progress_bar=False,
)
trainer.fit(model)

accuracy = (model.layers(points).argmax(dim=1) == dataset.tensors[1]).float().mean()
checksum = sum(each.double().sum().item() for each in model.parameters())
print(f"accuracy {accuracy:.1%}, weights sum to {checksum:.9f}")
