"""A diagram as a Mermaid flowchart."""

import json
import re
from collections.abc import Iterator

from typedflow.pictures import palette
from typedflow.pictures.diagram import Arrow, Box, Cluster, Diagram
from typedflow.pictures.labels import Row, printable

_CLASSES = (
    f"classDef default fill:{palette.STAGE_FILL},stroke:{palette.STAGE_LINE},color:{palette.INK}",
    f"classDef terminal fill:{palette.TERMINAL_FILL},stroke:{palette.FAINT},color:{palette.INK}",
)
_CLUSTER = f"fill:{palette.CLUSTER_FILL},stroke:{palette.CLUSTER_LINE},color:{palette.FAINT}"
# Left to itself, Mermaid centres a label and breaks its lines at 200 pixels.
_LABELS = (
    ".edgeLabel p { font: 12px/1.4 monospace; text-align: left; white-space: nowrap; padding: 2px 5px; }"
)
_SETTINGS = {"themeCSS": _LABELS, "flowchart": {"subGraphTitleMargin": {"top": 2, "bottom": 12}}}
# Mermaid finds HTML, Markdown, formulas, icons and directives even in quotes, so little is left as it is.
_SPECIAL = re.compile(
    r"""
    [^\w ,:\[\]]
    | (?<![^\W_])_ | _(?![^\W_])    # emphasis
    | :(?![ ])                      # icons, links and styles
    | (?<=direction)[ ]             # a keyword, wherever it stands on a line
    | ^[ ]
    """,
    re.VERBOSE,
)


def as_mermaid(diagram: Diagram) -> str:
    warnings = [
        f"linkStyle {number} stroke:{palette.UNVERIFIED}"
        for number, arrow in enumerate(diagram.arrows)
        if arrow.warning
    ]
    body = [*_members(diagram.root), *map(_arrow, diagram.arrows), *_CLASSES, *warnings]
    body.append(f"%%{{init: {json.dumps(_SETTINGS)}}}%%")
    return "\n".join(["flowchart TD", *(f"  {line}" for line in body), ""])


def _members(cluster: Cluster) -> Iterator[str]:
    for member in cluster.members:
        name = _text(member.name or " ")
        if isinstance(member, Box):
            name += f"<br>{_text(member.caption)}" * bool(member.caption)
            yield f'{member.id}(["{name}"]):::terminal' if member.terminal else f'{member.id}("{name}")'
        else:
            yield f'subgraph {member.id}["{name}"]'
            yield from (f"  {line}" for line in _members(member))
            yield "end"
            yield f"style {member.id} {_CLUSTER}"


def _arrow(arrow: Arrow) -> str:
    label = arrow.label
    lines = [
        arrow.ports and f"<b>{_text(arrow.ports)}</b>",
        _text(label.title),
        *map(_row, label.rows),
        _text(label.remark),
        *(f"<b>{_text(line)}</b>" for line in label.alarm),
        *(f"<i>{_text(line)}</i>" for line in arrow.warning),
    ]
    text = "<br>".join(filter(None, lines))
    link = "-.->" if arrow.warning else "-->"
    return (
        f'{arrow.tail.id} {link}|"{text}"| {arrow.head.id}'
        if text
        else f"{arrow.tail.id} {link} {arrow.head.id}"
    )


def _row(row: Row) -> str:
    described = ", ".join(filter(None, [row.type, *row.values]))
    text = _text(f"{row.change.value} {row.key}{': ' * bool(described)}{described}".lstrip())
    return f"<b>{text}</b>" if row.stands_out else text


def _text(text: str) -> str:
    return _SPECIAL.sub(lambda found: f"#{ord(found[0])};", printable(text))
