from typing import Annotated

import typer

from typedflow.support.extras import needs_extra


def command(
    # Some editors pass it to every server.
    stdio: Annotated[bool, typer.Option("--stdio", hidden=True)] = True,
) -> None:
    """Run the language server, which shows keys, shapes and findings in an editor."""
    with needs_extra("lsp", "The language server"):
        from typedflow.lsp.server import serve

    serve()
