"""Where Lightning's training loop stands, which it does not tell a data loader.

It makes the same calls whether it resumes before an epoch or runs a finished one again, and hands nothing
from a loader to the one that replaces it. So the loop is read from the stack, and never changed.
"""

import inspect
import math
from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary

from typedflow.loader.state import Epochs, Interruption
from typedflow.schema.errors import ConfigError

_MODULES = ("lightning.pytorch.loops.fit_loop", "pytorch_lightning.loops.fit_loop")
# A loop that lacks these, as before version 2.5, is followed like any other trainer's.
_ATTRIBUTES = ("restarted_mid_epoch", "_combined_loader", "_combined_loader_states_to_load")
# For each loop, the epochs of the latest loader at each position among its training loaders.
_LATEST: WeakKeyDictionary[Any, dict[int, Epochs]] = WeakKeyDictionary()


class FitLoop:
    """The loop, as one of its training loaders sees it."""

    def __init__(self, loop: Any, position: int) -> None:
        self._loop = loop
        self._position = position

    @classmethod
    def calling(cls, sampler: object) -> "FitLoop | None":
        """The loop that is calling the loader with this sampler, if one is."""
        frame = inspect.currentframe()
        while frame and frame.f_globals.get("__name__") not in _MODULES:
            frame = frame.f_back
        loop: Any = frame and frame.f_locals.get("self")
        if not all(hasattr(loop, name) for name in _ATTRIBUTES):
            return None
        for position, loader in enumerate(getattr(loop._combined_loader, "flattened", ())):
            if getattr(loader, "sampler", None) is sampler:
                return cls(loop, position)
        return None

    def refuse_overfitting(self, steps: int) -> None:
        """For a loader that shuffles, and has so many steps in an epoch."""
        if self._loop.trainer.overfit_batches > 0 and self._loop.max_batches < steps:
            raise ConfigError(
                "overfit_batches cannot turn off a Loader's shuffling, so every epoch would have other "
                "cases. Give the Loader fixed_sampling=True."
            )

    def refuse_losing_an_epoch(self) -> None:
        """A spent epoch that Lightning had closed already counts towards `max_epochs` a second time."""
        loop, trainer = self._loop, self._loop.trainer
        if self.interruption() is not Interruption.IN_A_SPENT_EPOCH or loop.restarted_mid_epoch:
            return
        epochs_left = loop.max_epochs - loop.epoch_progress.current.processed - 1
        steps_left = epochs_left * math.ceil(loop.max_batches / trainer.accumulate_grad_batches)
        if loop.max_epochs != -1 and not 0 <= loop.max_steps <= trainer.global_step + steps_left:
            raise ConfigError(
                "From this checkpoint Lightning counts an epoch that has no batch left, so "
                f"max_epochs={loop.max_epochs} would end the run an epoch early. Give the Trainer max_steps "
                "alone, or max_epochs alone and a checkpoint that is not from an epoch's start."
            )

    def has_had_a_loader(self) -> bool:
        return self._position in _LATEST.get(self._loop, {})

    def exchange(self, epochs: Epochs) -> Epochs:
        """Note these as the latest epochs at this position, and give the ones that were."""
        latest = _LATEST.setdefault(self._loop, {})
        earlier, latest[self._position] = latest.get(self._position, epochs), epochs
        return earlier

    def unused_state(self) -> object:
        """The loader's state in a checkpoint from an epoch's end, which Lightning does not restore."""
        before = self._loop._combined_loader.flattened[: self._position]
        states: list[Mapping[str, object]] = self._loop._combined_loader_states_to_load
        return next(iter(states[sum(hasattr(each, "load_state_dict") for each in before) :]), None)

    def interruption(self) -> Interruption | None:
        """Where the checkpoint was taken, if the coming epoch is the first since."""
        epoch_loop = self._loop.epoch_loop
        if not epoch_loop.restarting:
            return None
        progress, at_batch_end = epoch_loop.batch_progress, epoch_loop.restarted_on_train_batch_end
        trained = progress.current.completed + at_batch_end
        if trained < progress.current.ready:
            return Interruption.IN_A_STEP
        if trained >= self._loop.max_batches:
            return Interruption.BEFORE_AN_EPOCH if at_batch_end else Interruption.IN_A_SPENT_EPOCH
        return Interruption.IN_A_SPENT_EPOCH if progress.is_last_batch else Interruption.BETWEEN_STEPS
