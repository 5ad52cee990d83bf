"""Trains a 2.9-million-parameter MLP on Fashion-MNIST, by gossip.

    gossipd launch -n 4 -- python examples/fashion_mnist.py

The lines marked "gossip" are all that differs from training on one worker.
"""

import argparse
import gzip
import hashlib
import itertools
import os
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn

import gossipd

BATCH = 32
DEBIAN_DATA = "/usr/share/datasets/fashion-mnist"


def load(folder: Path, part: str, device: str) -> tuple[torch.Tensor, torch.Tensor]:
    def read(name: str, header_bytes: int) -> torch.Tensor:
        data = gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes())
        return torch.tensor(np.frombuffer(data, np.uint8, offset=header_bytes), device=device)

    pixels = read("images-idx3", 16).view(-1, 784).float()
    return pixels.div_(255).sub_(0.2860).div_(0.3530), read("labels-idx1", 8).long()


def make_model() -> nn.Module:
    layers: list[nn.Module] = [nn.Dropout(0.2)]
    for inputs, outputs in itertools.pairwise([784, 1024, 1024, 1024]):
        layers += [nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(0.5)]
    model = nn.Sequential(*layers, nn.Linear(1024, 10))
    for layer in model:
        if isinstance(layer, nn.Linear):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    return model


def batches_for(rank: int, workers: int, count: int, epochs: int, seed: int) -> list[torch.Tensor]:
    """One worker's part of each epoch."""
    shuffler = torch.Generator().manual_seed(seed)
    orders = (torch.randperm(count, generator=shuffler) for _ in range(epochs))
    return [batch for order in orders for batch in order[rank::workers].split(BATCH)]


@torch.no_grad()
def accuracy(model: nn.Module, images: torch.Tensor, labels: torch.Tensor) -> float:
    model.eval()
    correct = model(images).argmax(dim=1) == labels
    model.train()
    return float(100 * correct.float().mean())


def fingerprint(model: nn.Module) -> str:
    weights = nn.utils.parameters_to_vector(model.parameters()).detach().cpu()
    return hashlib.sha256(weights.numpy().tobytes()).hexdigest()[:12]


def main() -> None:
    parser = argparse.ArgumentParser(description="Train an MLP on Fashion-MNIST, by gossip.")
    parser.add_argument("--data", type=Path, default=os.environ.get("FASHION_MNIST", DEBIAN_DATA))
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if not (args.data / "train-images-idx3-ubyte.gz").exists():
        parser.error(
            f"no Fashion-MNIST in {args.data}: give --data the folder of its four .gz files"
        )

    device = "cuda" if torch.cuda.is_available() else "cpu"
    images, labels = load(args.data, "train", device)
    test_set = load(args.data, "t10k", device)
    torch.manual_seed(args.seed)
    model = make_model().to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9, nesterov=True)

    peer = gossipd.torch.attach(model, optimizer)  # gossip

    # gossip: each worker has its own dropout and data, and a restarted one skips what is done.
    torch.manual_seed(1000 * args.seed + peer.rank)
    batches = batches_for(peer.rank, peer.world_size, len(images), args.epochs, args.seed)
    started = time.monotonic()
    for done, batch in enumerate(batches[peer.steps :], start=1):
        loss = nn.functional.cross_entropy(model(images[batch]), labels[batch])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if peer.steps % 200 == 0:
            distance = peer.last_report and peer.last_report.distance
            print(
                f"step {peer.steps}/{len(batches)}  loss {loss.item():.3f}  "
                f"{done / (time.monotonic() - started):.0f} steps/s  "
                f"distance to neighbour {'-' if distance is None else f'{distance:.2%}'}"
            )

    peer.finish()  # gossip

    print(f"final accuracy {accuracy(model, *test_set):.2f}%  model {fingerprint(model)}")


if __name__ == "__main__":
    main()
