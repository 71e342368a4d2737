"""The switches of torch that a caller sets around a call, and that change what a stage computes."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple, Self

_DEVICES = ("cpu", "cuda", "mps", "xpu")


class TorchModes(NamedTuple):
    """The defaults are torch's."""

    grad: bool = True
    inference: bool = False
    # The dtype for each kind of device on which autocast is on.
    autocast: tuple[tuple[str, Any], ...] = ()

    @classmethod
    def current(cls) -> Self:
        if (torch := sys.modules.get("torch")) is None:
            return cls()
        casting = [each for each in _DEVICES if torch.is_autocast_enabled(each)]
        dtypes = tuple((each, torch.get_autocast_dtype(each)) for each in casting)
        return cls(torch.is_grad_enabled(), torch.is_inference_mode_enabled(), dtypes)

    @contextmanager
    def entered(self) -> Iterator[None]:
        with ExitStack() as stack:
            if (now := self.current()) != self:
                import torch

                stack.enter_context(torch.inference_mode(self.inference))
                stack.enter_context(torch.set_grad_enabled(self.grad))
                wanted = dict(self.autocast)
                for device in dict(now.autocast) | wanted:
                    stack.enter_context(torch.autocast(device, wanted.get(device), device in wanted))
            yield
