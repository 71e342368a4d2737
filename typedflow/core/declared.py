"""Identity stages that declare a type: at the start of a chain, or after any of its stages."""

from typing import Any, TypeVar

from typing_extensions import TypeForm

from typedflow.core.calls import per_thread
from typedflow.core.debugging import refusal
from typedflow.core.derived import derived
from typedflow.core.kinds import Processor
from typedflow.core.values import EntryCheck
from typedflow.schema.misfit import Misfit

Item = TypeVar("Item")


class Expect(Processor[Any, Any]):
    name = "expect"
    _passes_through = True

    def __init__(self, type_: Any, name: str | None = None) -> None:
        super().__init__(type_, type_, name)

    def __call__(self, item: Any, /) -> Any:
        return item


class Source(Expect):
    """What enters from outside has been seen by no check, so this one runs in every mode."""

    name = "source"

    def __call__(self, item: Any, /) -> Any:
        try:
            self._check(item)
        except Misfit as misfit:
            raise refusal(per_thread.call, misfit) from None
        return item

    @derived
    def _check(self) -> EntryCheck:
        return EntryCheck(self._contract.takes)


def source(input_type: TypeForm[Item], /, *, name: str | None = None) -> Processor[Item, Item]:
    """Declare the input of a chain. Each item's keys, dtypes and shapes are checked as it enters."""
    return Source(input_type, name)
