"""The multi-stage pipeline, with Noether's order of arguments and its dicts of stages."""

import functools
from collections.abc import Callable, Collection, Mapping
from typing import Any, Generic, TypeVar, cast

from typing_extensions import TypeForm

from typedflow.core import multistage
from typedflow.core.adapters import SampleProcessor
from typedflow.core.kinds import Collator
from typedflow.core.multistage import _NO_TYPE, Batch, Sample, Stages
from typedflow.core.records import KeyStage, Patch
from typedflow.schema.errors import ConfigError
from typedflow.schema.wording import quoted

Initializer = TypeVar("Initializer", bound=Callable[..., None])

_ON_ONE_SAMPLE = (SampleProcessor, KeyStage, Patch)


def _as_stage_list(given: Any) -> list[Any] | None:
    """The stages of a list, or of a dict from names to stages."""
    if given is None:
        return None
    is_dict = isinstance(given, Mapping) and not isinstance(given.get("kind"), str)
    stages = [*given.values()] if is_dict else [given] if _kind_of(given) else [*given]
    for kind in filter(None, map(_kind_of, stages)):
        raise ConfigError(
            f"A config of the kind {quoted(kind)} is no stage, as typedflow imports nothing that a config "
            "names. Make the stage from its class, with the config's other keys as arguments."
        )
    return stages


def _kind_of(config: object) -> str | None:
    kind = config.get("kind") if isinstance(config, Mapping) else getattr(config, "kind", None)
    return kind if isinstance(kind, str) and not callable(config) else None


def _require_noethers_order(first: list[Any], second: list[Any], keywords: Collection[str]) -> None:
    """typedflow's own pipeline has the first two lists the other way round, so their classes must tell."""

    def holds(stages: list[Any], kinds: type | tuple[type, ...]) -> bool:
        return any(isinstance(each, kinds) for each in stages)

    is_shown = (
        not (first or second)
        or holds(first, Collator)
        or holds(second, _ON_ONE_SAMPLE)
        or "sample_processors" in keywords
        or "preprocessors" in keywords
    )
    if not is_shown or holds(first, _ON_ONE_SAMPLE) or holds(second, Collator) or "collators" in keywords:
        raise ConfigError(
            "Noether's MultiStagePipeline takes the collators first, but typedflow's own takes the sample "
            "processors first, and these lists may be meant for that. Give them by keyword, as "
            "sample_processors= and collators=."
        )


def _checking_order(initializer: Initializer) -> Initializer:
    """Only a wrapper sees which arguments came by position."""

    @functools.wraps(initializer)
    def checked(self: object, *arguments: Any, **keywords: Any) -> None:
        lists = [_as_stage_list(each) for each in arguments[:2]]
        if lists:
            first, second, *_ = *lists, None
            _require_noethers_order(first or [], second or [], keywords)
        initializer(self, *lists, *arguments[2:], **keywords)

    return cast(Initializer, checked)


class MultiStagePipeline(multistage.MultiStagePipeline[Sample, Batch], Generic[Sample, Batch]):
    """`typedflow.MultiStagePipeline` with the collators first. Each list may be a dict from names to stages.

    `collators`, `sample_processors`, `batch_processors`, `input_type`, `preprocessors`, `postprocessors` and
    `seed` mean the same as there. Lists in typedflow's order are refused, and so are lists of plain functions
    alone, whose order cannot be told: give those by keyword.
    """

    @_checking_order
    def __init__(
        self,
        collators: Stages | None = None,
        sample_processors: Stages | None = None,
        batch_processors: Stages | None = None,
        input_type: TypeForm[Sample] | None = _NO_TYPE,
        *,
        preprocessors: Stages | None = None,
        postprocessors: Stages | None = None,
        seed: int | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(
            _as_stage_list(sample_processors),
            _as_stage_list(collators),
            _as_stage_list(batch_processors),
            input_type,
            preprocessors=_as_stage_list(preprocessors),
            postprocessors=_as_stage_list(postprocessors),
            seed=seed,
            name=name,
        )

    @classmethod
    def __subclasshook__(cls, other: type, /) -> bool:
        """typedflow's own pipelines count as one."""
        return (
            cls is MultiStagePipeline and multistage.MultiStagePipeline in other.__mro__
        ) or NotImplemented
