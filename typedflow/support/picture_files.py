"""Writing a picture, which replaces only another of its format."""

from io import BytesIO
from pathlib import Path
from typing import Any

from typedflow.schema.errors import ConfigError
from typedflow.schema.wording import listed
from typedflow.support.files import atomic_path, first_bytes, require_replaceable

# What a file of each format has near its start.
_SIGNATURES = {
    ".png": b"\x89PNG",
    ".pdf": b"%PDF",
    ".svg": b"<svg",
    **dict.fromkeys((".jpg", ".jpeg"), b"\xff\xd8\xff"),
    **dict.fromkeys((".dot", ".gv"), b"digraph "),
    **dict.fromkeys((".mmd", ".mermaid"), b"flowchart "),
}
_FIGURE_FORMATS = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


def write_picture(path: Path, content: bytes) -> None:
    suffix = path.suffix.lower()
    require_replaceable(path, f"a {suffix} picture", lambda file: _SIGNATURES[suffix] in first_bytes(file))
    with atomic_path(path) as partial:
        partial.write_bytes(content)


def require_figure_format(path: Path, what: str) -> None:
    if path.suffix.lower() not in _FIGURE_FORMATS:
        raise ConfigError(f"{path}: {what}'s name must end in one of {listed(_FIGURE_FORMATS)}.")


def write_figure(path: Path, figure: Any) -> None:
    """A figure of Matplotlib, in the format that the path names."""
    figure.savefig(content := BytesIO(), format=path.suffix.lower()[1:], dpi=110)
    write_picture(path, content.getvalue())
