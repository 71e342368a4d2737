"""A config's data for Lightning's `Trainer`."""

import os
from collections.abc import Callable, Iterable, Mapping
from multiprocessing.context import BaseContext
from typing import Any, Generic, TypedDict, Unpack

from numpy.typing import ArrayLike
from typing_extensions import TypeVar

from typedflow.aero import AeroConfig, AeroMultistagePipeline, open_dataset
from typedflow.aero.config.steps import Offered
from typedflow.data.cases import find_cases
from typedflow.data.config.protocol import dataset_section
from typedflow.loader import Loader
from typedflow.loader.ranks import rank_and_world_size
from typedflow.schema.errors import ConfigError
from typedflow.schema.wording import counted, did_you_mean, listed, quoted
from typedflow.support.extras import needs_extra

with needs_extra("lightning", "A DataModule"):
    from lightning.pytorch import LightningDataModule

__all__ = ["DataModule"]

Batch = TypeVar("Batch", covariant=True, default=Any)

_VALIDATION = ("val", "valid", "validation")


class _WorkerKeywords(TypedDict, total=False):
    num_workers: int
    pin_memory: bool
    persistent_workers: bool
    prefetch_factor: int | None
    multiprocessing_context: str | BaseContext | None
    worker_init_fn: Callable[[int], None] | None
    timeout: float


class DataModule(LightningDataModule, Generic[Batch]):
    """The loaders of a config's splits. A run resumes at its next batch, and only with the same pipeline.

    Every checkpoint has `pipeline.state_dict()` under the name of this class, as `checkpoint["DataModule"]`.
    A checkpoint of other statistics or steps is refused, in `fit` and in `test` alike.

    Args:
        config: An `AeroConfig`, its file or its dict. Give a pipeline to use generated types or a subclass.
        batch_size: The cases in each batch, on each rank; under `time`, the windows.
        stages: Your own classes of steps, for a config's file or dict.
        sample: The TypedDict of a case, as for `open_dataset`.
        val_split: By default the split named "val", "valid" or "validation", if there is one.
        test_split: The split for `Trainer.test` and `Trainer.predict`.
        seed: For the `Loader` of the training cases.
        drop_last: For the `Loader` of the training cases.
        case_weights: For the `Loader` of the training cases.
        equal_steps: Repeat a few held-out cases so that all ranks get as many batches, as FSDP needs.
        **workers: `num_workers`, `pin_memory` and the other options of a `Loader`'s workers.

    Attributes:
        pipeline: The pipeline for training. The other loaders use its `for_evaluation()`.
    """

    def __init__(
        self,
        config: AeroConfig | Mapping[str, Any] | str | os.PathLike[str] | AeroMultistagePipeline[Any, Batch],
        batch_size: int = 1,
        *,
        stages: Iterable[Offered] = (),
        sample: type[object] | None = None,
        val_split: str | None = None,
        test_split: str = "test",
        seed: int | None = None,
        drop_last: bool = False,
        case_weights: ArrayLike | None = None,
        equal_steps: bool = False,
        **workers: Unpack[_WorkerKeywords],
    ) -> None:
        super().__init__()
        if unknown := [name for name in workers if name not in _WorkerKeywords.__annotations__]:
            fix = (
                did_you_mean(unknown[0], _WorkerKeywords.__annotations__)
                or " It sets each split's order by itself."
            )
            raise ConfigError(f"A DataModule has no option {listed(unknown)}.{fix}")
        if isinstance(config, str | os.PathLike):
            config = AeroConfig.load(config, stages)
        elif isinstance(config, Mapping):
            config = AeroConfig.model_validate(config, stages=stages)
        self.pipeline: AeroMultistagePipeline[Any, Batch] = (
            config if isinstance(config, AeroMultistagePipeline) else AeroMultistagePipeline(config)
        )
        self.batch_size, self.val_split, self.test_split = batch_size, val_split, test_split
        self._sample, self._equal_steps, self._workers = sample, equal_steps, workers
        self._training: dict[str, Any] = {"seed": seed, "drop_last": drop_last, "case_weights": case_weights}

    def train_dataloader(self) -> Loader[Batch]:
        """The split "train", shuffled and augmented, with new points in every epoch."""
        dataset: Any = open_dataset(self.pipeline.config, "train", self._sample)
        return Loader(dataset, self.pipeline, self.batch_size, True, **self._training, **self._workers)

    def val_dataloader(self) -> Loader[Batch] | list[Loader[Batch]]:
        """The `evaluation_loader` of `val_split`. Without such a split, an empty list: no validation."""
        if self.val_split is not None:
            return self.evaluation_loader(self.val_split)
        splits = find_cases(dataset_section(self.pipeline.config))
        if len(found := [split for split in _VALIDATION if split in splits]) > 1:
            raise ConfigError(f"The config has the splits {listed(found)}. Name one as val_split.")
        return self.evaluation_loader(found[0]) if found else []

    def test_dataloader(self) -> Loader[Batch]:
        """The `evaluation_loader` of `test_split`."""
        return self.evaluation_loader(self.test_split)

    def predict_dataloader(self) -> Loader[Batch]:
        """The same as `test_dataloader`."""
        return self.test_dataloader()

    def evaluation_loader(self, split: str) -> Loader[Batch]:
        """Each case or window of a split once, over all ranks: in order, not augmented, and at fixed points.

        Args:
            split: Its name.
        """
        dataset: Any = open_dataset(self.pipeline.config, split, self._sample)
        if len(dataset) < (ranks := rank_and_world_size()[1]) and not self._equal_steps:
            items = counted(len(dataset), "window" if self.pipeline.config.time else "case")
            raise ConfigError(
                f"The split {quoted(split)} has {items}, but Lightning needs one for "
                f"each of the {ranks} ranks. Hold more cases out, or pass equal_steps=True to repeat some."
            )
        pipeline, equal = self.pipeline.for_evaluation(), self._equal_steps
        return Loader(
            dataset, pipeline, self.batch_size, fixed_sampling=True, equal_steps=equal, **self._workers
        )

    def state_dict(self) -> dict[str, Any]:
        """The pipeline's state. Lightning saves the training loader's place by itself."""
        return self.pipeline.state_dict()

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Refuse a checkpoint whose model was trained with other statistics or steps.

        Args:
            state_dict: What `state_dict` gave.
        """
        self.pipeline.load_state_dict(state_dict)
