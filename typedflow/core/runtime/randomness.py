"""Random generators as pure functions of seed, epoch, item and stage."""

from __future__ import annotations

import functools
import hashlib
import random
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from typedflow.core.runtime.call import Arrival, Call, indices_of, samples_in
from typedflow.core.runtime.seed_paths import seed_path
from typedflow.core.translate.values import is_tensor
from typedflow.schema.errors import ConfigError
from typedflow.support.numbers import plain

if TYPE_CHECKING:
    import numpy as np


def stable_generator(*key: object) -> np.random.Generator:
    """A generator for a key of ints, strings and tuples, the same in every process."""
    return _seeder()(hashlib.blake2b(repr(key).encode(), digest_size=32).digest())


@functools.cache
def _seeder() -> Callable[[bytes], np.random.Generator]:
    # NumPy loads with the first draw, and an import statement in every draw would slow them all.
    from typedflow.core.runtime.seeding import generator_from

    return generator_from


def generator_for(call: Call) -> np.random.Generator:
    """The generator of the stage at work. Asked again within the same call, it goes on where it was."""
    frame, generators = call.frames[-1], call.scratch.generators
    if id(frame) in generators:
        _, generator = generators[id(frame)]
        return generator
    (entered, _, _), (_, item, _) = call.arrival, frame
    key = [_seed(call, entered), _epoch(entered, item), call.indices() or _position(call.arrival)]
    key += seed_path(call.frames)
    if call.scratch.repeats and any(repeats := _repeats(call)):
        key.append(("repeats", *repeats))
    generator = stable_generator(*key)
    # Holding the frame keeps its id from being used again.
    generators[id(frame)] = (frame, generator)
    return generator


def circumstances(call: Call) -> str:
    """The epoch and the seed of the stage at work, and what else its draws go by, for a message."""
    (entered, _, _), (_, item, _), scratch = call.arrival, call.frames[-1], call.scratch
    epoch = _epoch(entered, item) if scratch.epoch is None else scratch.epoch
    seeds = [plain(node.stage.seed) for node, _, _ in reversed(call.frames)]
    seed = next((each for each in seeds if each is not None), scratch.root_key)
    of_run = "" if scratch.root_key in (None, seed) else f" (the run's seed is {scratch.root_key})"
    return (
        f"epoch {epoch}, with {'no seed' if seed is None else f'seed {seed}'}{of_run}{_also_drawn_by(call)}"
    )


def _also_drawn_by(call: Call) -> str:
    _, _, batch = call.arrival
    if not call.scratch.generators:
        return ""
    if call.scratch.repeats and any(_repeats(call)):
        return ". An index may repeat in this Loader, so only the Loader draws the same again"
    if batch is None or call.indices():
        return ""
    while batch[2] is not None:
        batch = batch[2]
    return f". Samples without an index draw by their batch's position, which is {batch[1]}"


def _seed(call: Call, entered: object) -> int:
    for node, _, _ in reversed(call.frames):
        seed: object = node.stage.seed
        if seed is None:
            continue
        if type(seed) is int or isinstance(seed := plain(seed), int):
            return seed
        raise ConfigError(f"The seed of {node.name} must be a whole number or None, not {seed!r}.")
    scratch = call.scratch
    if scratch.root_key is None:
        torch = sys.modules.get("torch") if samples_in(entered) or is_tensor(entered) else None
        scratch.root_key = int(torch.randint(2**62, (), device="cpu")) if torch else random.getrandbits(62)
    return scratch.root_key


def _epoch(entered: object, current: object) -> object:
    if isinstance(entered, dict) and type(epoch := entered.get("epoch", 0)) is int:
        return epoch
    for sample in samples_in(entered) or samples_in(current):
        return plain(sample.get("epoch", 0))
    return 0


def _repeats(call: Call) -> Sequence[object]:
    """What tells the sample at work from others with its index, or each sample of the batch."""
    repeats, (sample, position, batch) = call.scratch.repeats, call.arrival
    if batch is None:
        return repeats
    _, loaded, _ = call.frames[0]
    if not _holds(loaded, position, sample) and (index := indices_of(sample)):
        # An earlier stage has copied, dropped or moved samples.
        arrived = next((item for _, item, _ in call.frames if _holds(item, position, sample)), ())
        earlier = sum(indices_of(each) == index for each in arrived[:position])
        twins = [at for at, each in enumerate(loaded) if indices_of(each) == index]
        position = twins[earlier % len(twins)] if twins else position
    return repeats[position : position + 1]


def _holds(batch: object, position: int, sample: object) -> bool:
    return isinstance(batch, list | tuple) and position < len(batch) and batch[position] is sample


def _position(arrival: Arrival) -> tuple[object, ...]:
    _, position, batch = arrival
    return ("at", position, batch and (indices_of(batch[0]) or _position(batch)))
