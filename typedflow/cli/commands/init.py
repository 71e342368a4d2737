from pathlib import Path
from typing import Annotated

import typer

from typedflow.cli.options import output_option
from typedflow.support.files import user_path


def command(
    folder: Annotated[
        Path, typer.Argument(parser=user_path, metavar="FOLDER", help="A case, or a folder of them.")
    ],
    output: Annotated[Path, output_option("FILE", "The config to write. It must not exist yet.")],
) -> None:
    """Look at a folder's files, and draft a config that runs on them."""
    from typedflow.data.drafting.draft import write_draft

    summary = write_draft(folder, output)
    print(
        f"Wrote {output}: {summary}. Its comments list the guesses.",
        f"Next: typedflow run {output}",
        sep="\n",
    )
