"""Random generators as pure functions of seed, epoch, item and stage."""

from __future__ import annotations

import hashlib
import random
import sys
from typing import TYPE_CHECKING

from typedflow.core.arrays import is_tensor
from typedflow.core.calls import Call, Origin, indices_of, plain, samples_in

if TYPE_CHECKING:
    import numpy as np


def stable_generator(*key: object) -> np.random.Generator:
    """A generator for a key of ints, strings and tuples, the same in every process."""
    from typedflow.core.seeding import generator_from

    return generator_from(hashlib.blake2b(repr(key).encode(), digest_size=32).digest())


def generator_for(call: Call) -> np.random.Generator:
    """The generator of the stage at work. Asked again within the same call, it goes on where it was."""
    frame, generators = call.frames[-1], call.scratch.generators
    if id(frame) not in generators:
        path = [(node.name, ordinal) for node, _, ordinal in call.named_frames()]
        identity = call.indices() or _position(call.origin)
        generator = stable_generator(_seed(call), _epoch(call.origin[0], frame[1]), identity, path)
        # Holding the frame keeps its id from being used again.
        generators[id(frame)] = (frame, generator)
    return generators[id(frame)][1]


def _seed(call: Call) -> int:
    for node, _, _ in reversed(call.frames):
        seed = plain(node.stage.seed)
        if isinstance(seed, int):
            return seed
    scratch = call.scratch
    if scratch.root_key is None:
        item = call.origin[0]
        torch = sys.modules.get("torch") if samples_in(item) or is_tensor(item) else None
        scratch.root_key = int(torch.randint(2**62, (), device="cpu")) if torch else random.getrandbits(62)
    return scratch.root_key


def _epoch(*items: object) -> object:
    for item in items:
        for sample in samples_in(item):
            if "epoch" in sample:
                return plain(sample["epoch"])
    return 0


def _position(origin: Origin) -> tuple[object, ...]:
    _, position, batch = origin
    return ("at", position, batch and (indices_of(batch[0]) or _position(batch)))
