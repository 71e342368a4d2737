"""A stage that runs only when a condition holds."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar

from typedflow.core.adapters import as_stage
from typedflow.core.chain import Composite, refuse_stale_result, slots_for
from typedflow.core.kinds import Processor
from typedflow.core.runtime.call import Node, per_thread
from typedflow.core.runtime.invoke import invoke
from typedflow.core.stage import Stage, derived
from typedflow.core.statistics import Statistic
from typedflow.schema.conditional import Conditional
from typedflow.schema.edges import Contract
from typedflow.schema.errors import ConfigError
from typedflow.schema.indices import stale_result
from typedflow.support.numbers import plain

Inner = TypeVar("Inner", bound=Callable[[Any], Any], covariant=True)


class When(Composite, Processor[Any, Any], Generic[Inner]):
    """Runs a stage if a condition holds, and otherwise passes the item on. The stage is checked either way.

    If the condition is `True` or `False`, what follows must fit the record that really comes, and `inverse`
    undoes the stage if it runs. If it is a function, what follows must fit both records: a key that only one
    has may be missing. `inverse` then raises if the stage has something to undo. To mypy, a bool that is no
    literal is like a function.

    Conditions may go together: a `When` may use a key that an earlier one adds, or stand beside one with the
    opposite condition. A function may also rule out `None` or a missing key. That edge is then unverified.

    Args:
        condition: A bool, or a function that gives one for each item.
        stage: A stage with exactly one output, or a callable.
        name: Its name in paths and messages.

    >>> When(False, abs)(-2), When(lambda number: number < -5, abs)(-7)
    (-2, 7)
    """

    def __init__(
        self, condition: bool | Callable[[Any], object], stage: Inner, *, name: str | None = None
    ) -> None:
        super().__init__(name=name)
        if not (callable(condition) or isinstance(plain(condition), bool)):
            raise ConfigError(
                f"The condition of {self.name} must be a bool or a function of the item, not {condition!r}."
            )
        self.condition = condition if callable(condition) else bool(condition)
        self.stage = as_stage(stage)
        if not isinstance(self.stage, Processor):
            raise ConfigError(f"{self.name} needs a stage with exactly one output, unlike {self.stage.name}.")
        self._check_wiring()

    def __call__(self, item: Any, /) -> Any:
        """The stage's output if the condition holds, and otherwise the item."""
        if self._stale:
            refuse_stale_result(self._stale)
        condition = self.condition
        if not (condition if isinstance(condition, bool) else condition(item)):
            return item
        gathered: list[Statistic] = []
        result = invoke(per_thread.call, self._node, item, 0, gathered)
        if gathered:
            self._reports.keep(gathered)
        return result

    def inverse(self, record: Mapping[str, Any]) -> dict[str, Any]:
        """Undo the stage if it runs, for the keys that are there."""
        return self._inverse(record)

    def _children(self) -> Sequence[Stage[Any, Any]]:
        return (self.stage,)

    def _declared_contract(self) -> Contract:
        holds = self.condition if isinstance(self.condition, bool) else None
        return Conditional(slots_for([self.stage]), holds)

    @derived
    def _stale(self) -> str | None:
        return stale_result(self._edge.output, self.name)

    @derived
    def _node(self) -> Node:
        return Node(self.stage, self.stage.name)
