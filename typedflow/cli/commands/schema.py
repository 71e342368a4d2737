import json
from pathlib import Path
from typing import Annotated

from typedflow.cli.configs import StageModules, offered_stages
from typedflow.cli.options import output_option
from typedflow.support.files import first_bytes, require_replaceable, write_text


def command(
    output: Annotated[Path | None, output_option("FILE", "The file to write, in place of printing.")] = None,
    stages: StageModules = None,
) -> None:
    """Print the JSON Schema of configs and data specs, with your own steps."""
    from typedflow.aero.config.json_schema import config_schema

    with offered_stages(stages) as offered:
        schema = config_schema(offered)
    text = json.dumps(schema, indent=2)
    if output is None:
        print(text)
        return
    title = json.dumps(schema["title"]).encode()
    require_replaceable(output, "a schema that typedflow wrote", lambda file: title in first_bytes(file))
    write_text(output, f"{text}\n")
    print(f"Wrote {output}.")
