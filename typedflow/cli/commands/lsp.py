from typing import Annotated

import typer

from typedflow.support.extras import needs_extra


def command(
    # Some editors pass it to every server.
    stdio: Annotated[bool, typer.Option("--stdio", hidden=True)] = True,
) -> None:
    """Serve keys, shapes and findings to an editor, on standard input and output."""
    with needs_extra("lsp", "The language server"):
        from typedflow.lsp.server import serve

    serve()
