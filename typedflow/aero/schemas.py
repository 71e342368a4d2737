"""The module of TypedDicts that `typedflow generate` writes for a config or a data spec."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from typedflow.aero.config import AeroConfig, load_config_or_spec
from typedflow.aero.config.steps import Offered
from typedflow.aero.pipeline import AeroMultistagePipeline
from typedflow.aero.recipe import defaults
from typedflow.core.stage import trace_of
from typedflow.data.config.statistics import delta_stem, moment_keys
from typedflow.schema.nodes import Array, Record
from typedflow.specs.fields import sample_record, spec_fields
from typedflow.specs.headers import GeneratedModule
from typedflow.specs.model import ModelDataSpecs

_SAMPLE = "One case, as a data set gives it."


def generate(config_path: Path, module_path: Path) -> None:
    GeneratedModule(module_path, config_path, schema_records(config_path)).write()


def schema_records(path: Path, stages: Iterable[Offered] = ()) -> dict[str, tuple[str, Record]]:
    """The description and the record of each TypedDict of a config or a data spec."""
    return records_of(load_config_or_spec(path, stages))


def records_of(config: AeroConfig | ModelDataSpecs) -> dict[str, tuple[str, Record]]:
    if isinstance(config, ModelDataSpecs):
        return {"Sample": (_SAMPLE, sample_record(spec_fields(config)))}
    if not config.used_domains:
        return {"Sample": (_SAMPLE, sample_record(config.sample_fields()))}
    # No type depends on the statistics, which need not exist yet. They decide whether features and
    # conditioning are normalized, so a mark stays only if it holds both with their moments and without.
    fields = spec_fields(config.data_specs)
    certain = [
        key
        for key, field in fields.items()
        if field.is_target or key in (*config.logscale, *config.by_magnitude)
    ]
    least, most = (_phases(with_moments_of(config, keys)) for keys in (certain, fields))
    return {name: (about, _common(record, most[name][1])) for name, (about, record) in least.items()}


def with_moments_of(config: AeroConfig, keys: Iterable[str]) -> AeroConfig:
    """The config with made-up statistics for these keys."""
    keys, fields = [*keys], config.case_fields()
    pairs = [moment_keys(key, key in config.logscale) for key in keys]
    pairs += [moment_keys(delta_stem(key)) for key in keys if fields[key].time_steps]
    moments = {name: value for mean, std in pairs for name, value in ((mean, 0), (std, 1))}
    statistics = {"raw_pos_min": 0, "raw_pos_max": 1, **moments}
    return config.model_copy(update={"dataset_statistics": statistics})


def _phases(config: AeroConfig) -> dict[str, tuple[str, Record]]:
    """The record at the start, between the pipeline's phases and at the end, by its TypedDict's name."""
    pipeline = AeroMultistagePipeline(config)
    plan, edge = pipeline._plan, trace_of(pipeline).edge
    # The record before the first stage, and after each.
    flow = [sample_record(config.sample_fields()), *(inner.output for inner in edge.inner)]
    filled = len([*defaults(config, plan)])
    sampling = filled + len(plan.sampling())
    targets = len(pipeline.sample_processors)
    records = {
        "Sample": (_SAMPLE, flow[0]),
        "AfterDefaults": ("A sample with its constant tensors.", flow[filled]),
        "AfterSampling": ("A sample whose points are drawn.", flow[sampling]),
        "AfterTargets": ("A sample with packed features and named targets.", flow[targets]),
        "Batch": ("What the model and the loss get.", edge.output),
    }
    return {name: (about, each) for name, (about, each) in records.items() if isinstance(each, Record)}


def _common(record: Record, other: Record) -> Record:
    """`record`, without the units in which `other` differs from it."""
    fields = dict(record.fields)
    for key, value in fields.items():
        if (
            isinstance(value, Array)
            and isinstance(twin := other.fields[key], Array)
            and value.unit != twin.unit
        ):
            fields[key] = value.changed(unit=None)
    return replace(record, fields=fields)
