"""Gossip with NumPy alone: each worker sees its own samples, and all find the same line.

gossipd launch -n 4 -- python examples/least_squares.py
"""

import numpy as np

import gossipd

weights = np.zeros(2)
peer = gossipd.Peer({"weights": weights})

random = np.random.default_rng(peer.rank)
for _ in range(400):
    inputs = np.column_stack([random.normal(size=16), np.ones(16)])
    targets = inputs @ [3, -2] + random.normal(scale=0.1, size=16)
    weights -= 0.05 * inputs.T @ (inputs @ weights - targets) / 16  # In place, not `weights = ...`.
    peer.step()

peer.finish()
print(f"rank {peer.rank} of {peer.world_size}: slope {weights[0]:.6f}, offset {weights[1]:.6f}")
