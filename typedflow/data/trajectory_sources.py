"""What a data set in time reads at each time step, said without naming a file."""

from collections.abc import Mapping
from contextlib import suppress

from typedflow.data.config.dataset import FieldSource
from typedflow.data.config.structure import TimeConfig
from typedflow.data.layout import Layout
from typedflow.data.store.reading import OpenStore
from typedflow.data.timelines import step_length
from typedflow.data.windows import still_values, training_times
from typedflow.schema.errors import TypedflowError
from typedflow.specs.base import ConfigModel
from typedflow.specs.fields import TIME_STEP, SampleField


class OutputArray(ConfigModel):
    """Which array of a mesh holds an output."""

    array: tuple[str, ...]
    columns: tuple[int, ...] = ()
    is_rescaled: bool = False


class TrajectorySources(ConfigModel):
    step_length: float | None = None
    """The length of the files' time steps. None if they are uneven, or are only counted or numbered."""
    varying: tuple[str, ...] = ()
    """The inputs that have a value for each step."""
    still: tuple[str, ...] = ()
    """Those of them that are the positions of a mesh that the first training cases repeat at all steps."""
    outputs: Mapping[str, OutputArray] = {}


def trajectory_sources(
    time: TimeConfig, layout: Layout, sources: Layout, needed: Mapping[str, SampleField]
) -> TrajectorySources:
    """For a store, `sources` are those that it was converted from."""
    outputs = {key: sources.source(key) for key, field in needed.items() if field.is_target}
    varying = [
        key
        for key in sorted(needed.keys() - outputs.keys())
        # What is derived from a steady mesh changes only with its domain's positions.
        if layout.varies(key) and (sources.source(key).varies or not sources.source(key).derive)
    ]
    are_timed = not time.uneven_steps and any(
        _has_times(source) if source.varies else _was_given_times(layout, key)
        for key, source in outputs.items()
    )
    length = next((step_length(times) for _, times in training_times(layout)), None) if are_timed else None
    return TrajectorySources(
        step_length=length and float(f"{length:.7g}"),
        varying=tuple(varying),
        still=tuple(key for key in varying if needed[key].role == "position" and _stands_still(layout, key)),
        outputs={
            key: OutputArray(
                array=source.arrays, columns=source.columns, is_rescaled=bool(source.scale or source.offset)
            )
            for key, source in sorted(outputs.items())
            if source.arrays and not source.axes and needed[key].domain
        },
    )


def _has_times(source: FieldSource) -> bool:
    """Whether a source gives true times. The number in a file's name is as often a count as a time."""
    return bool(source.times) or not (source.axes or source.is_series)


def _was_given_times(layout: Layout, key: str) -> bool:
    """Whether a stored output came from a user's data set that gave `time_step`, through any stores."""
    with suppress(TypedflowError, OSError):
        store = layout.store
        while store and store.manifest.source:
            store = OpenStore.of(store.root / store.manifest.source)
        for case in layout.examples:
            if store and (stored := store.case(case).record.fields.get(key)):
                return TIME_STEP in stored.inputs.settings
    return False


def _stands_still(layout: Layout, key: str) -> bool:
    """Whether a key is the same at all time steps of the first training cases, which are read for it."""
    with suppress(TypedflowError, OSError):
        return bool(layout.examples) and all(still_values(layout, case, [key]) for case in layout.examples)
    return False
