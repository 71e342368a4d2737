"""Writing a picture, which replaces only another of its format."""

from pathlib import Path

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


def write_picture(path: Path, content: bytes) -> None:
    suffix = path.suffix.lower()
    require_replaceable(path, f"a {suffix} picture", lambda file: _SIGNATURES[suffix] in first_bytes(file))
    with atomic_path(path) as partial:
        partial.write_bytes(content)
