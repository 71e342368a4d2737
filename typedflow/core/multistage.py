"""Samples to a batch: sample processors, collators, batch processors."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeAlias

from typing_extensions import TypeForm, TypeVar

from typedflow.core.adapters import as_stage
from typedflow.core.chain import Composite, Source, slots_for
from typedflow.core.collate import DefaultCollator
from typedflow.core.kinds import Collator, Processor
from typedflow.core.runtime.call import Call, Node, failure, nodes_in_turn, per_thread
from typedflow.core.runtime.debug import refusal
from typedflow.core.runtime.entry_check import EntryCheck
from typedflow.core.runtime.invoke import feed, invoke
from typedflow.core.stage import Stage, configuration, derived
from typedflow.core.statistics import Statistic
from typedflow.core.translate.to_schema import require_signature, signature_schema
from typedflow.schema.composites import Batching
from typedflow.schema.edges import Contract
from typedflow.schema.errors import ConfigError, KeyOverlapError
from typedflow.schema.messages import Mismatch
from typedflow.schema.nodes import ANYTHING

Sample = TypeVar("Sample", contravariant=True, default=Any)
Batch = TypeVar("Batch", covariant=True, default=Any)

# mypy takes `[A(), B()]` in a variable for a list of objects. The constructor refuses what is no stage.
Stages: TypeAlias = Iterable[object]
# Pyright would infer the type of the samples from a default that it knows to be None.
_NO_TYPE: Any = None


class _Wiring(NamedTuple):
    lists: tuple[list[Any], ...]
    stages: list[Stage[Any, Any]]
    contract: Batching
    sample_nodes: tuple[Node, ...]
    collator_nodes: tuple[Node, ...]
    batch_nodes: tuple[Node, ...]
    check: EntryCheck


class MultiStagePipeline(Composite, Collator[Sample, Batch], Generic[Sample, Batch]):
    """A `collate_fn`: each sample is processed, every collator adds its keys, and the batch is processed.

    Args:
        sample_processors: Stages or callables, run in turn on each sample. A `Pipeline` among them may drop
            or multiply samples.
        collators: Each gets all samples, and returns its keys of the batch. By default all keys are stacked.
        batch_processors: Stages or callables, run in turn on the batch.
        input_type: The annotation of one sample. It defaults to the first stage's input. Each sample's keys,
            dtypes and shapes are checked against it, also outside debug mode.
        preprocessors: Another name of `sample_processors`.
        postprocessors: Another name of `batch_processors`.
        seed: The seed of the stages that have none of their own.
        name: The pipeline's name.

    >>> MultiStagePipeline([lambda sample: {"twice": 2 * sample["size"]}])([{"size": 1}, {"size": 2}])
    {'twice': tensor([2, 4])}
    """

    def __init__(
        self,
        sample_processors: Stages | None = None,
        collators: Stages | None = None,
        batch_processors: Stages | None = None,
        input_type: TypeForm[Sample] | None = _NO_TYPE,
        *,
        preprocessors: Stages | None = None,
        postprocessors: Stages | None = None,
        seed: int | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self.sample_processors = _either(
            "sample_processors", sample_processors, "preprocessors", preprocessors
        )
        self.collators: list[Any] = list(collators or ()) or [DefaultCollator()]
        self.batch_processors = _either(
            "batch_processors", batch_processors, "postprocessors", postprocessors
        )
        if input_type is not None:
            require_signature(input_type, f"The input_type of {self.name}")
        self._sample_type: Any = input_type
        self.seed = seed
        self._check_wiring()

    def __call__(self, samples: Sequence[Sample], /) -> Batch:
        """The batch for a list of samples, which stay as they are."""
        self._refresh()
        wiring, call = self._wiring, per_thread.call
        if isinstance(samples, dict):
            raise failure("it takes a list of samples, but got one sample. Write [sample].")
        gathered: list[Statistic] = []
        batch = _collated(call, wiring.collator_nodes, _processed(call, wiring, samples, gathered), gathered)
        for node in wiring.batch_nodes:
            batch = invoke(call, node, batch, 0, gathered)
        if gathered:
            self._set_stats(gathered)
        result: Batch = batch
        return result

    def get_sample_processor(self, predicate: Callable[[Any], bool]) -> Any:
        """The one sample processor for which `predicate` is true."""
        found = [each for each in self.sample_processors if predicate(each)]
        if len(found) != 1:
            raise ConfigError(
                f"{len(found)} sample processors of {self.name} match the predicate; exactly one must."
            )
        return found[0]

    def inverse(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        """Undo normalizing, renaming and packing, for the keys that are there, on their own device.

        It calls each stage's `inverse(record)` on the batch, from the last stage to the first. A chain has
        the same method. Draws stay, and so does the change of a stage that has `augments = True` and no
        inverse. An untyped stage without an inverse is passed over. So is a `Processor`, unless it returns a
        key that an earlier stage would undo.

        Args:
            batch: Some or all keys of a batch, or a model's outputs under those keys.

        Raises:
            CheckError: If a stage declares that it changes one of these keys and has no inverse, or if the
                pipeline knows none of them.
        """
        return self._inverse(batch)

    def _children(self) -> Sequence[Stage[Any, Any]]:
        return self._wiring.stages

    def _declared_contract(self) -> Contract:
        return self._wiring.contract

    def _refresh(self) -> None:
        # The lists are attributes, so they may have been edited since they were checked.
        if self._wiring.lists != (self.sample_processors, self.collators, self.batch_processors):
            edited = object.__new__(type(self))
            edited.__dict__.update(configuration(self))
            self.__dict__.update(_edge=edited._edge, _wiring=edited._wiring, _contract=edited._contract)
            self.__dict__.pop("_hints", None)

    @derived
    def _wiring(self) -> _Wiring:
        lists = (list(self.sample_processors), list(self.collators), list(self.batch_processors))
        before, collators, after = ([as_stage(each) for each in given] for given in lists)
        for stage in (*collators, *after):
            if not isinstance(stage, Processor):
                raise ConfigError(
                    f"{stage.name} may give any number of outputs, so it must be a sample processor."
                )
        numbering: dict[str, int] = {}
        slots = [slots_for(stages, numbering) for stages in (before, collators, after)]
        sample = None if self._sample_type is None else signature_schema(self._sample_type)
        first = before[0]._contract.takes if before and not isinstance(before[0], Source) else ANYTHING
        return _Wiring(
            lists,
            [*before, *collators, *after],
            Batching(slots[0], slots[1], slots[2], sample),
            nodes_in_turn(before, slots[0]),
            tuple(Node(stage, slot.name) for stage, slot in zip(collators, slots[1], strict=True)),
            nodes_in_turn(after, slots[2]),
            EntryCheck(sample or first),
        )


def _either(name: str, given: Iterable[Any] | None, alias: str, aliased: Iterable[Any] | None) -> list[Any]:
    if given is not None and aliased is not None:
        raise ConfigError(f"{alias}= is another name of {name}=. Give one of them.")
    return list(given or aliased or ())


def _processed(call: Call, wiring: _Wiring, samples: Iterable[Any], gathered: list[Statistic]) -> list[Any]:
    processed: list[Any] = []
    arrival, position = call.arrival, -1
    try:
        for position, sample in enumerate(samples):
            call.arrival = (sample, position, arrival)
            try:
                wiring.check(sample)
            except Mismatch as mismatch:
                raise refusal(call, mismatch) from None
            items = [sample]
            for node in wiring.sample_nodes:
                # Most stages get one item and give one, which needs no loop.
                is_one = len(items) == 1 and not node.fans_out
                items = (
                    [invoke(call, node, items[0], 0, gathered)]
                    if is_one
                    else feed(call, node, items, gathered)
                )
            processed += items
    finally:
        call.arrival = arrival
    if not processed:
        left_none = "the sample processors left no sample to collate."
        raise failure(left_none if position >= 0 else "it got no samples.")
    return processed


def _collated(call: Call, nodes: tuple[Node, ...], samples: list[Any], gathered: list[Statistic]) -> Any:
    if len(nodes) == 1:
        return invoke(call, nodes[0], samples, 0, gathered)
    batch: dict[str, Any] = {}
    for node in nodes:
        part = invoke(call, node, samples, 0, gathered)
        if not isinstance(part, Mapping):
            raise failure(f"{node.name} returned {type(part).__name__}, not a dict of its part of the batch.")
        for key, value in part.items():
            if key in batch:
                raise KeyOverlapError.of(key)
            batch[key] = value
    return batch
