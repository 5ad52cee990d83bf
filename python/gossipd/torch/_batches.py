import itertools
from collections.abc import Callable, Iterator, Sized

from torch.utils.data import BatchSampler, DistributedSampler, Sampler


class Batches(Sampler[list[int]]):
    """One worker's batches for a whole run, without those that `done` says are behind it."""

    def __init__(
        self,
        dataset: Sized,
        batch_size: int,
        epochs: int,
        seed: int,
        worker: tuple[int, int],
        done: Callable[[], int],
    ) -> None:
        rank, workers = worker
        self._order = DistributedSampler[int](dataset, workers, rank, seed=seed)  # type: ignore[arg-type]
        self._epoch = BatchSampler(self._order, batch_size, drop_last=False)
        self._epochs = epochs
        self._done = done

    def __len__(self) -> int:
        return self._epochs * len(self._epoch)  # Of the whole run, as a schedule needs it.

    def __iter__(self) -> Iterator[list[int]]:
        first, skipped = divmod(self._done(), max(1, len(self._epoch)))
        for epoch in range(first, self._epochs):
            self._order.set_epoch(epoch)
            yield from itertools.islice(self._epoch, skipped if epoch == first else 0, None)
