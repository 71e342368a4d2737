"""Putting back what a trial changes besides its values: global generators, and the state of models."""

import sys
import threading
import traceback
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from typedflow.core.adapters import is_module
from typedflow.support.generators import generators_kept
from typedflow.verification.arrays import dtype_name


class Surroundings:
    """Within `restored()`, a trial may change the generators and each model that it calls."""

    def __init__(self) -> None:
        self._undo = ExitStack()
        self._models: dict[int, Any] = {}
        # The layers that a model calls without holding them as its parts, so that its `eval` misses them.
        self._unregistered: set[int] = set()
        self._thread = threading.get_ident()

    @contextmanager
    def restored(self) -> Iterator[None]:
        with generators_kept(cuda=True), self._undo:
            if torch := sys.modules.get("torch"):
                # A stage may reach its model through a global or a closure, so it is caught as it is called.
                hook = torch.nn.modules.module.register_module_forward_pre_hook(
                    lambda model, _: self._note_call(model)
                )
                self._undo.callback(hook.remove)
            yield

    def _note_call(self, model: Any) -> None:
        if id(model) not in self._models:
            callers = (frame.f_locals.get("self") for frame, _ in traceback.walk_stack(None))
            if any(is_module(each) and each is not model and id(each) in self._models for each in callers):
                self._unregistered.add(id(model))
            self.keep(model)

    def keep(self, candidate: Any) -> None:
        """Note the state of a model and of its parts. Anything else is skipped."""
        if not is_module(candidate) or id(candidate) in self._models or threading.get_ident() != self._thread:
            return
        for module in candidate.modules():
            if id(module) not in self._models:
                self._models[id(module)] = module
                self._undo.callback(_attributes_restorer(module))
                for tensor in (*module.parameters(recurse=False), *module.buffers(recurse=False)):
                    self._undo.callback(_tensor_restorer(tensor))

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Within the block, each model that has run is in evaluation mode."""
        models = list(self._models.values())
        modes = [model.training for model in models]
        for model in self._outermost():
            if id(model) not in self._unregistered:
                model.eval()
        try:
            yield
        finally:
            for model, mode in zip(models, modes, strict=True):
                model.training = mode

    def _outermost(self) -> list[Any]:
        inner = {id(child) for model in self._models.values() for child in model.children()}
        return [model for key, model in self._models.items() if key not in inner]

    def dtypes_of_models(self) -> list[str]:
        """The dtypes of the floats in the models that have run."""
        models = self._outermost()
        held = (each for model in models for each in (*model.parameters(), *model.buffers()))
        return sorted({dtype_name(each) for each in held if each.is_floating_point()})


def _attributes_restorer(module: Any) -> Callable[[], None]:
    """What puts back a module's mode, the buffers that `forward` binds anew, and a lazy module's class."""
    cls = type(module)
    tables = [vars(module), *(each for each in vars(module).values() if type(each) in (dict, OrderedDict))]
    before = [dict(table) for table in tables]

    def restore() -> None:
        object.__setattr__(module, "__class__", cls)
        for table, entries in zip(tables, before, strict=True):
            for key in table.keys() - entries.keys():
                del table[key]
            table.update(entries)

    return restore


def _tensor_restorer(tensor: Any) -> Callable[[], None]:
    cls, memory, gradient = type(tensor), tensor.data, tensor.grad
    values = memory.clone()

    def restore() -> None:
        # Other tensors cannot be compared, and one that has not changed may not be writable.
        if memory.layout is not sys.modules["torch"].strided or memory.is_meta:
            return
        if not memory.equal(values):
            memory.copy_(values)
        if tensor.data.data_ptr() != memory.data_ptr():
            tensor.data = memory
        tensor.__class__, tensor.grad = cls, gradient

    return restore
