"""What all stages that are made of stages share."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

from typedflow.core.hints import annotation_of
from typedflow.core.stage import Stage
from typedflow.schema.composites import numbered
from typedflow.schema.edges import Step


class Composite(Stage[Any, Any]):
    """Its types are inferred from its children's."""

    @abstractmethod
    def _children(self) -> Sequence[Stage[Any, Any]]:
        """Its stages, in the order of the inner edges of `_edge`."""

    def _declared_hints(self) -> tuple[Any, Any]:
        return annotation_of(self._contract.takes), annotation_of(self._edge.output)


def steps_for(stages: Iterable[Stage[Any, Any]], numbering: dict[str, int] | None = None) -> tuple[Step, ...]:
    stages = list(stages)
    names = numbered((stage.name for stage in stages), numbering)
    return tuple(Step(name, stage._contract) for name, stage in zip(names, stages, strict=True))
