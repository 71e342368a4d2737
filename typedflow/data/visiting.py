"""What `stats` and `audit` share in going through one case, on a worker."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from typedflow.data.config.protocol import DataConfig
from typedflow.data.sources import Source
from typedflow.data.trajectory import Trajectory
from typedflow.schema.wording import quoted
from typedflow.specs.fields import SampleField


@dataclass(frozen=True)
class CaseVisitor:
    config: DataConfig
    source: Source
    held_out: frozenset[str]

    def _trajectory(self, case: str, first: Mapping[str, Tensor]) -> Trajectory:
        return Trajectory(self.source, case, self._fields, first)

    def _run_transforms(self, case: str, read: Mapping[str, Tensor], where: str = "") -> dict[str, Tensor]:
        try:
            return self._transforms(read)
        except Exception as error:
            error.add_note(f"The case is {quoted(case)}{where}.")
            raise

    @cached_property
    def _fields(self) -> dict[str, SampleField]:
        return self.config.case_fields()

    @cached_property
    def _has_transforms(self) -> bool:
        return bool(self.config.describe_transforms())

    @cached_property
    def _transforms(self) -> Callable[[Mapping[str, Tensor]], dict[str, Tensor]]:
        return self.config._transforms()
