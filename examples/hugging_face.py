"""Fine-tunes distilgpt2 on Python's own help texts, with a Hugging Face Trainer on each worker.

    gossipd launch -n 2 -- python examples/hugging_face.py --output out

Run it again with more --steps to resume. Not under torchrun, where a Trainer sets up DDP by itself.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import torch
import transformers
from transformers.trainer_utils import get_last_checkpoint

import gossipd


class GossipCallback(transformers.TrainerCallback):
    peer: gossipd.torch.AttachedPeer

    def on_train_begin(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        if args.load_best_model_at_end:
            raise ValueError("only one worker has the best checkpoint; load it after training")
        self.peer = gossipd.torch.attach(
            parts["model"],
            parts["optimizer"],
            state={"scheduler": parts["lr_scheduler"]},
            steps=state.global_step,
        )
        state.global_step = self.peer.steps  # A restarted worker goes on where the others are.

    def on_step_end(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        if control.should_save:  # All take the mean, and one saves it.
            self.peer.consensus()
            control.should_save = self.peer.leads

    def on_train_end(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        self.peer.finish()


class OwnPart(torch.utils.data.IterableDataset[dict[str, torch.Tensor]]):
    """A worker's rank is known only once training has begun, which is when this is read."""

    def __init__(self, rows: torch.Tensor, gossip: GossipCallback, args: Any) -> None:
        self.rows, self.gossip, self.args = rows, gossip, args

    def __iter__(self) -> Iterator[dict[str, torch.Tensor]]:
        size, per_step = self.args.train_batch_size, self.args.gradient_accumulation_steps
        for batch in self.gossip.peer.batches(self.rows, size, epochs=1000, per_step=per_step):
            yield from ({"input_ids": row, "labels": row} for row in self.rows[batch])


parser = argparse.ArgumentParser(description="Fine-tune distilgpt2 by gossip.")
parser.add_argument("--output", type=Path, required=True, help="a folder that all workers share")
parser.add_argument("--steps", type=int, default=200)
parser.add_argument("--batch-size", type=int, default=4)
options = parser.parse_args()

model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
tokenizer = transformers.AutoTokenizer.from_pretrained("distilbert/distilgpt2")
tokens = torch.tensor(tokenizer("".join(topics.values()), verbose=False)["input_ids"])
rows = tokens.unfold(0, size=32, step=32)

gossip = GossipCallback()
arguments = transformers.TrainingArguments(
    str(options.output),
    max_steps=options.steps,
    per_device_train_batch_size=options.batch_size,
    save_steps=100,
    ignore_data_skip=True,  # `peer.batches` does that.
    disable_tqdm=True,
)
data = OwnPart(rows, gossip, arguments)
trainer = transformers.Trainer(model, arguments, train_dataset=data, callbacks=[gossip])
trainer.train(resume_from_checkpoint=get_last_checkpoint(str(options.output)))

with torch.no_grad():
    sample = rows[:: len(rows) // 16].to(model.device)
    loss = model.eval()(sample, labels=sample).loss
checksum = sum(each.double().sum().item() for each in model.parameters())
print(f"step {gossip.peer.steps}: loss {loss:.4f}, weights sum to {checksum:.9f}")
