"""What a notebook shows for a stage."""

from typing import Any

from typedflow.pictures.diagram import diagram_of
from typedflow.pictures.dot import as_image
from typedflow.pictures.mermaid import as_mermaid
from typedflow.pictures.outline import outline
from typedflow.schema.errors import TypedflowError

# Past this, the layout would hold up the notebook, for a picture too large to read there.
MAX_NOTEBOOK_ARROWS = 300


def mime_bundle(stage: Any) -> dict[str, str]:
    """The outline, with SVG; without a working Graphviz, with Mermaid, which JupyterLab draws itself."""
    bundle = {"text/plain": outline(stage)}
    try:
        diagram = diagram_of(stage)
    except TypedflowError:
        # The outline says why it does not build.
        return bundle
    if len(diagram.arrows) > MAX_NOTEBOOK_ARROWS:
        return bundle
    try:
        return {**bundle, "image/svg+xml": as_image(diagram, "svg").decode()}
    except TypedflowError:
        return {**bundle, "text/vnd.mermaid": as_mermaid(diagram)}
