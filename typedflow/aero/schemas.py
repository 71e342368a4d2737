"""The module of TypedDicts that `typedflow generate` writes for a config or a data spec."""

from pathlib import Path

from typedflow.aero.config import load_config_or_spec
from typedflow.aero.pipeline import AeroMultistagePipeline
from typedflow.core.stage import trace_of
from typedflow.schema.errors import ConfigError
from typedflow.schema.nodes import Record
from typedflow.schema.wording import listed
from typedflow.specs.codegen import declarations, module_text
from typedflow.specs.fields import sample_record, spec_fields
from typedflow.specs.headers import generated_from, header
from typedflow.specs.model import ModelDataSpecs
from typedflow.support.files import write_text

_SAMPLE = "One case, as a data set gives it."


def schema_module(config_path: Path, module_path: Path) -> str:
    return header(config_path, module_path) + module_text(schema_records(config_path))


def generate(config_path: Path, module_path: Path) -> None:
    text = schema_module(config_path, module_path)
    if module_path.exists() and module_path.stat().st_size and generated_from(module_path) is None:
        raise ConfigError(f"{module_path} was not generated, and would be lost. Name another file.")
    write_text(module_path, text)


def staleness(module_path: Path, config_path: Path) -> str | None:
    """How a generated module differs from what its config gives now, and the fix; None if it is current."""
    wanted = declarations(schema_module(config_path, module_path))
    fix = f"Run: typedflow generate {config_path} -o {module_path}"
    try:
        found = declarations(module_path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return f"{module_path} does not exist. {fix}"
    except (SyntaxError, ValueError):
        return f"{module_path} is not Python. {fix}"
    differing = [name for name in {**wanted, **found} if wanted.get(name) != found.get(name)]
    return f"{module_path} is stale in {listed(differing)}. {fix}" if differing else None


def schema_records(path: Path) -> dict[str, tuple[str, Record]]:
    loaded = load_config_or_spec(path)
    if isinstance(loaded, ModelDataSpecs):
        return {"Sample": (_SAMPLE, sample_record(spec_fields(loaded)))}
    # No type depends on the statistics, which need not exist yet.
    config = loaded.model_copy(update={"normalize": False, "dataset_statistics": None})
    if not config.used_domains:
        return {"Sample": (_SAMPLE, sample_record(config.sample_fields()))}
    pipeline = AeroMultistagePipeline(config)
    recipe, edge = pipeline._recipe, trace_of(pipeline).edge
    # The record before the first stage, and after each.
    flow = [recipe.sample(), *(inner.output for inner in edge.inner)]
    defaults = len([*recipe.defaults()])
    sampling = defaults + len([*recipe.sampling()])
    targets = len(pipeline.sample_processors)
    records = {
        "Sample": (_SAMPLE, flow[0]),
        "AfterDefaults": ("A sample with its constant tensors.", flow[defaults]),
        "AfterSampling": ("A sample whose points are drawn.", flow[sampling]),
        "AfterTargets": ("A sample with packed features and named targets.", flow[targets]),
        "Batch": ("What the model and the loss get.", edge.output),
    }
    return {name: (about, each) for name, (about, each) in records.items() if isinstance(each, Record)}
