"""What `evaluate` is asked to do with each case, whether that is steady or in time."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from typedflow.aero.evaluation.scoring import Comparison, Scorer
from typedflow.data.own_dataset import OwnDataset
from typedflow.loader.cases import owner_of
from typedflow.schema.errors import ConfigError, DataError
from typedflow.schema.wording import listed, quoted


class EvaluationTask(NamedTuple):
    model: Callable[..., Any]
    dataset: OwnDataset
    scorer: Scorer
    vtk_directory: Path | None
    extrapolate: bool
    keywords: Mapping[str, Any]
    """The further keyword arguments of `predict`."""

    def writer(self, index: int, name: str) -> Callable[[object], object] | None:
        """A function that writes fields for ParaView, for the item at an index; None without a directory."""
        if (folder := self.vtk_directory) is None:
            return None
        writer, place = owner_of(self.dataset, index, "write_vtk")
        if not hasattr(writer, "write_vtk"):
            raise ConfigError(
                f"vtk_directory needs the meshes, but a {type(writer).__name__} has no method "
                "`write_vtk(index, fields, directory)`. Add one, or evaluate the cases of `open_dataset`."
            )
        return lambda fields: writer.write_vtk(place, fields, folder / _below(name))


def for_paraview(comparison: Comparison) -> dict[str, Tensor]:
    fields: dict[str, Tensor] = {}
    for key, predicted in comparison.predicted.items():
        true = comparison.true[key].detach().cpu().reshape(predicted.shape)
        fields |= {f"{key}_predicted": predicted, f"{key}_true": true, f"{key}_error": predicted - true}
    return fields


def lacking_keys(case: str, keys: Iterable[str]) -> DataError:
    return DataError(f"case {quoted(case)} lacks {listed(keys)}. Let the data set give that.")


def _below(name: str) -> Path:
    """A case's name as a path that stays inside a folder. A user's data set may name it by its full path."""
    path = Path(name)
    return Path(*("__" if part == ".." else part for part in path.parts[bool(path.anchor) :]))
