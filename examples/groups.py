"""DDP or FSDP inside each group of workers, such as a host's, and gossip between the groups.

torchrun --nproc-per-node 4 examples/groups.py --group-size 2 [--fsdp]
"""

import argparse
import os

import torch
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, TensorDataset

import gossipd

parser = argparse.ArgumentParser(description="Gossip between DDP or FSDP groups.")
parser.add_argument("--group-size", type=int, default=int(os.environ["LOCAL_WORLD_SIZE"]))
parser.add_argument("--fsdp", action="store_true")
args = parser.parse_args()

device = "cuda" if torch.cuda.is_available() else "cpu"
shape = (int(os.environ["WORLD_SIZE"]) // args.group_size, args.group_size)
mesh = init_device_mesh(device, shape, mesh_dim_names=("between", "inside"))["inside"]

points = torch.randn(8192, 2, generator=torch.Generator().manual_seed(0)).to(device)
dataset = TensorDataset(points, (points.prod(dim=1) > 0).long())
model: nn.Module = nn.Sequential(nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 2)).to(device)
if args.fsdp:
    fully_shard(model, mesh=mesh)
else:
    model = DistributedDataParallel(model, process_group=mesh.get_group())
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

peer = gossipd.torch.attach(model, optimizer)  # It finds the group in the model.

for inputs, labels in DataLoader(dataset, batch_sampler=peer.batches(dataset, 32, epochs=3)):
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(inputs), labels).backward()
    optimizer.step()

peer.finish()

with torch.no_grad():
    outputs = model(points)
accuracy = (outputs.argmax(dim=1) == dataset.tensors[1]).float().mean()
print(
    f"worker {peer.worker} in group {peer.rank}: accuracy {accuracy:.1%}, "
    f"outputs sum to {outputs.double().sum():.9f}\n",
    end="",
)
torch.distributed.destroy_process_group()
