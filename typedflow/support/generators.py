"""The global random generators of Python, NumPy and torch, which code outside typedflow draws from."""

import pickle
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np


def seed_generators(for_torch: int, for_numpy: int, for_python: int) -> None:
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(for_torch)
    np.random.seed(for_numpy)
    random.seed(for_python)


def bookmark_generators(cuda: bool = False) -> Callable[[], None]:
    """A function that sets the generators back to where they are now."""
    states = [(write, read()) for read, write in _generators(cuda).values()]

    def go_back() -> None:
        for write, state in states:
            write(state)

    return go_back


@contextmanager
def generators_kept(cuda: bool = False) -> Iterator[None]:
    """What is drawn within the block leaves the generators as they were."""
    go_back = bookmark_generators(cuda)
    try:
        yield
    finally:
        go_back()


def generator_states() -> dict[str, bytes]:
    """The state of each generator by the name of its library, in a form that can be compared."""
    return {library: pickle.dumps(read()) for library, (read, _) in _generators(cuda=True).items()}


def _generators(cuda: bool) -> dict[str, tuple[Callable[[], Any], Callable[[Any], object]]]:
    """For each library, the functions that read and set its generator's state."""
    found: dict[str, tuple[Callable[[], Any], Callable[[Any], object]]] = {
        "Python": (random.getstate, random.setstate),
        "NumPy": (_numpy_state, np.random.set_state),
    }
    if torch := sys.modules.get("torch"):
        found["torch"] = (
            lambda: torch.get_rng_state().numpy(),
            lambda state: torch.set_rng_state(torch.from_numpy(state)),
        )
        if cuda and torch.cuda.is_initialized():
            found["CUDA"] = (
                lambda: [each.numpy() for each in torch.cuda.get_rng_state_all()],
                lambda states: torch.cuda.set_rng_state_all(map(torch.from_numpy, states)),
            )
    return found


def _numpy_state() -> Any:
    state: Any = np.random.get_state(legacy=False)
    if state["bit_generator"] == "MT19937":
        # NumPy reads the key back word by word, which is several times faster from a list.
        state["state"]["key"] = state["state"]["key"].tolist()
    return state
