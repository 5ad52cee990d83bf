"""A trainer's functions for its extra state, as libgossip calls them."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import BinaryIO

StateFunction = Callable[[BinaryIO], object]


@dataclass(frozen=True)
class ExtraState:
    save_state: StateFunction
    load_state: StateFunction

    def save(self, descriptor: int) -> bool:
        """A failure is only logged: another peer's wish to join must not end our training."""
        try:
            with open(descriptor, "wb", closefd=False) as file:
                self.save_state(file)
        except Exception:
            logging.getLogger("gossipd").exception("gossip: saving the state for a peer failed")
            return False
        return True

    def load(self, descriptor: int) -> None:
        with open(descriptor, "rb", closefd=False) as file:
            self.load_state(file)
