"""A small classifier on made-up data, with checkpoints. It runs as it is under any of:

python examples/train.py
gossipd launch -n 4 -- python examples/train.py
torchrun --nproc-per-node 4 examples/train.py
srun -n 4 python examples/train.py
mpirun -n 4 python examples/train.py
"""

import argparse
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import gossipd

parser = argparse.ArgumentParser(description="Train a small classifier by gossip.")
parser.add_argument("--epochs", type=int, default=6)
parser.add_argument("--checkpoint", type=Path, help="a file to save to, and to resume from")
args = parser.parse_args()

points = torch.randn(8192, 2, generator=torch.Generator().manual_seed(0))
dataset = TensorDataset(points, (points.prod(dim=1) > 0).long())
model = nn.Sequential(nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 2))
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

peer = gossipd.torch.attach(model, optimizer)

parts: dict[str, gossipd.torch.Stateful] = {"model": model, "optimizer": optimizer, "peer": peer}
if args.checkpoint and args.checkpoint.exists():
    saved = torch.load(args.checkpoint)
    for name, part in parts.items():  # The peer comes last.
        part.load_state_dict(saved[name])

first_step = peer.steps
loader = DataLoader(dataset, batch_sampler=peer.batches(dataset, 32, epochs=args.epochs))
for step, (inputs, labels) in enumerate(loader, start=first_step + 1):
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(inputs), labels).backward()
    optimizer.step()
    if args.checkpoint and step % 100 == 0:
        peer.consensus()
        if peer.leads:
            draft = args.checkpoint.with_suffix(f".{peer.rank}")
            torch.save({name: part.state_dict() for name, part in parts.items()}, draft)
            draft.replace(args.checkpoint)

peer.finish()

accuracy = (model(points).argmax(dim=1) == dataset.tensors[1]).float().mean()
checksum = sum(each.double().sum().item() for each in model.parameters())
print(
    f"rank {peer.rank} of {peer.world_size}: steps {first_step} to {peer.steps}, "
    f"accuracy {accuracy:.1%}, weights sum to {checksum:.9f}\n",
    end="",
)
