"""Putting back what a trial changes besides its values: global generators, and the state of models."""

import copy
import pickle
import random
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any


def _generators() -> dict[str, tuple[Callable[[], Any], Callable[[Any], object]]]:
    """How to read and to set each global generator, by the name of its library."""
    import numpy as np

    found: dict[str, tuple[Callable[[], Any], Callable[[Any], object]]] = {
        "Python": (random.getstate, random.setstate),
        "NumPy": (np.random.get_state, np.random.set_state),
    }
    if torch := sys.modules.get("torch"):
        found["torch"] = (
            lambda: torch.get_rng_state().numpy(),
            lambda state: torch.set_rng_state(torch.from_numpy(state)),
        )
        if torch.cuda.is_initialized():
            found["CUDA"] = (
                lambda: [each.numpy() for each in torch.cuda.get_rng_state_all()],
                lambda states: torch.cuda.set_rng_state_all(map(torch.from_numpy, states)),
            )
    return found


def generator_states() -> dict[str, bytes]:
    """The state of each global generator, in a form that can be compared."""
    return {library: pickle.dumps(read()) for library, (read, _) in _generators().items()}


def is_model(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.nn.Module)


class Surroundings:
    """Within `restored()`, a trial may change the generators and each model that it calls."""

    def __init__(self) -> None:
        self._undo = ExitStack()
        self._models: dict[int, Any] = {}
        self._thread = threading.get_ident()

    @contextmanager
    def restored(self) -> Iterator[None]:
        with self._undo:
            for read, write in _generators().values():
                self._undo.callback(write, read())
            if torch := sys.modules.get("torch"):
                # A stage may reach its model through a global or a closure, so it is caught as it is called.
                hook = torch.nn.modules.module.register_module_forward_pre_hook(
                    lambda model, _: self.keep(model)
                )
                self._undo.callback(hook.remove)
            yield

    def keep(self, candidate: Any) -> None:
        """Note the state of a model and of its parts. Anything else is skipped."""
        if not is_model(candidate) or id(candidate) in self._models or threading.get_ident() != self._thread:
            return
        for module in candidate.modules():
            if id(module) not in self._models:
                self._models[id(module)] = module
                self._undo.callback(_attributes_restorer(module))
                for tensor in (*module.parameters(recurse=False), *module.buffers(recurse=False)):
                    self._undo.callback(_tensor_restorer(tensor))

    def device_of_models(self) -> str:
        """A device other than the CPU on which a model that has run lies, if there is one."""
        weights = (each for model in self._models.values() for each in model.parameters(recurse=False))
        return next((str(each.device) for each in weights if each.device.type != "cpu"), "")


def _attributes_restorer(module: Any) -> Callable[[], None]:
    """For the mode, for buffers that `forward` binds anew, and for the class of a lazy module."""
    cls, attributes = type(module), dict(vars(module))
    tables = {name: copy.copy(each) for name, each in attributes.items() if isinstance(each, dict)}

    def restore() -> None:
        module.__class__ = cls
        vars(module).clear()
        vars(module).update(attributes)
        for name, entries in tables.items():
            attributes[name].clear()
            attributes[name].update(entries)

    return restore


def _tensor_restorer(tensor: Any) -> Callable[[], None]:
    cls, memory, gradient = type(tensor), tensor.data, tensor.grad
    values = memory.clone()

    def restore() -> None:
        # A write through `data` does not count as one, so a graph that awaits its backward pass stays valid.
        tensor.data = memory.copy_(values)
        tensor.__class__, tensor.grad = cls, gradient

    return restore
