"""The records that a saved config gives to the Python code which loads it."""

from pathlib import Path

from typedflow.aero.config.pipeline import AeroConfig, config_or_spec, read_document
from typedflow.aero.recipe import plan_for
from typedflow.aero.schemas import records_of
from typedflow.lsp.configs.exchange import ConfigRecords, OwnSteps
from typedflow.lsp.configs.stand_ins import stand_ins_for
from typedflow.schema.errors import TypedflowError
from typedflow.schema.nodes import ANY_RECORD, Record
from typedflow.specs.base import path_in
from typedflow.specs.fields import sample_record


def records_at(path: Path, steps: OwnSteps) -> ConfigRecords | None:
    try:
        document = read_document(path)
        config = config_or_spec(document, path, stand_ins_for(document, path, steps))
        if not isinstance(config, AeroConfig):
            return None
        records = records_of(config)
    except (TypedflowError, OSError):
        return None
    named = (document.get(key) for key in ("data_specs", "dataset_statistics"))
    files = (path, *(path_in(path.parent, each) for each in named if isinstance(each, str)))
    sample = records["Sample"][1]
    if not config.used_domains:
        # Without counts it serves data sets only.
        return ConfigRecords(sample, ANY_RECORD, ANY_RECORD, files)
    outputs = plan_for(config, extended=False).outputs
    # With the positions before them, the outputs get the axes that they have in a sample.
    fields = sample_record({**config.sample_fields(), **outputs}).fields
    return ConfigRecords(sample, records["Batch"][1], Record({key: fields[key] for key in outputs}), files)
