from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from typedflow.cli.configs import StageModules
from typedflow.cli.options import output_option
from typedflow.cli.targets import PythonFiles, built_pipeline, read_target
from typedflow.schema.errors import ConfigError
from typedflow.support.picture_files import write_picture

if TYPE_CHECKING:
    from typedflow.core.stage import Stage

_MERMAID, _DOT = (".mmd", ".mermaid"), (".dot", ".gv")
_SUFFIXES = (*_MERMAID, *_DOT, ".svg", ".png", ".pdf")


def command(
    target: Annotated[
        str, typer.Argument(metavar="TARGET", help="A pipeline config, module:name or file.py:name.")
    ],
    output: Annotated[
        Path | None,
        output_option(
            "FILE",
            f"The picture to write, in the format of its suffix: {', '.join(_SUFFIXES)}. "
            "Without it, the pipeline is printed as text.",
        ),
    ] = None,
    stages: StageModules = None,
) -> None:
    """Draw a pipeline, with the types on its edges."""
    if output is not None and output.suffix.lower() not in _SUFFIXES:
        raise typer.BadParameter(f"its suffix must be one of {', '.join(_SUFFIXES)}.", param_hint="--output")
    named = read_target(target)
    if isinstance(named, PythonFiles):
        example = named.path / "file.py" if named.path.is_dir() else named.path
        raise ConfigError(f"{target} may hold many pipelines. Name one, as in {example}:pipeline.")
    with built_pipeline(named, stages) as stage:
        if stage is None:
            raise ConfigError(f"{target}: this is a data spec, which has no stages. Name a pipeline config.")
        said = str(stage) if output is None else _write(stage, output)
    print(said)


def _write(stage: "Stage[Any, Any]", output: Path) -> str:
    from typedflow.core.stage import trace_of
    from typedflow.pictures.diagram import diagram_of
    from typedflow.pictures.dot import as_dot, as_image
    from typedflow.pictures.mermaid import as_mermaid

    diagram, suffix = diagram_of(trace_of(stage)), output.suffix.lower()
    texts = dict.fromkeys(_MERMAID, as_mermaid) | dict.fromkeys(_DOT, as_dot)
    content = texts[suffix](diagram).encode() if suffix in texts else as_image(diagram, suffix[1:])
    write_picture(output, content)
    return f"Wrote {output}."
