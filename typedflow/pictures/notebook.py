"""What a notebook shows for a stage."""

from typedflow.pictures.diagram import Values, diagram_of
from typedflow.pictures.dot import as_image
from typedflow.pictures.mermaid import as_mermaid
from typedflow.schema.errors import TypedflowError
from typedflow.schema.trace import Trace

# Past this, the layout would hold up the notebook, for a picture too large to read there.
MAX_NOTEBOOK_ARROWS = 300


def mime_bundle(root: Trace, text: str, values: Values | None = None) -> dict[str, str]:
    """The text, with SVG; without a working Graphviz, with Mermaid, which JupyterLab draws itself."""
    bundle, diagram = {"text/plain": text}, diagram_of(root, values)
    if len(diagram.arrows) > MAX_NOTEBOOK_ARROWS:
        return bundle
    try:
        return {**bundle, "image/svg+xml": as_image(diagram, "svg").decode()}
    except TypedflowError:
        return {**bundle, "text/vnd.mermaid": as_mermaid(diagram)}
