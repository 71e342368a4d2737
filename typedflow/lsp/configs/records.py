"""The records that a saved config gives to the Python code which loads it."""

from pathlib import Path

from typedflow.aero.config.pipeline import AeroConfig, config_or_spec, read_document
from typedflow.aero.recipe import plan_for
from typedflow.aero.schemas import records_of
from typedflow.lsp.configs import ConfigRecords, OwnSteps
from typedflow.lsp.configs.stand_ins import stand_ins_for
from typedflow.schema.errors import TypedflowError
from typedflow.schema.nodes import Record
from typedflow.specs.base import path_in
from typedflow.specs.fields import sample_record


def records_at(path: Path, steps: OwnSteps) -> ConfigRecords | None:
    try:
        document = read_document(path)
        config = config_or_spec(document, path, stand_ins_for(document, path, steps))
        if not isinstance(config, AeroConfig) or not config.used_domains:
            return None
        records = records_of(config)
    except (TypedflowError, OSError):
        return None
    sample, batch = records["Sample"][1], records["Batch"][1]
    outputs = plan_for(config, extended=False).outputs
    # With the positions before them, the outputs get the axes that they have in a sample.
    fields = sample_record({**config.sample_fields(), **outputs}).fields
    named = (document.get(key) for key in ("data_specs", "dataset_statistics"))
    files = (path, *(path_in(path.parent, each) for each in named if isinstance(each, str)))
    return ConfigRecords(sample, batch, Record({key: fields[key] for key in outputs}), files)
