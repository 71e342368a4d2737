"""A diagram in Graphviz's DOT language, and the images that the `dot` program makes of it."""

import html
import shutil
import subprocess
from collections import Counter
from collections.abc import Iterator

from typedflow.pictures import palette
from typedflow.pictures.diagram import Arrow, Box, Cluster, Diagram
from typedflow.pictures.labels import Row, printable
from typedflow.schema.errors import MissingExtraError, TypedflowError

_SANS = "Helvetica,Arial,sans-serif"
_DEFAULTS = (
    f'graph [fontname="{_SANS}", fontsize=12, bgcolor=white, pad=0.15, nodesep=0.35, ranksep=0.25]',
    f'node [fontname="{_SANS}", fontsize=12, fontcolor="{palette.INK}", shape=box, style="rounded,filled", '
    f'color="{palette.STAGE_LINE}", fillcolor="{palette.STAGE_FILL}", height=0.36, margin="0.18,0.05"]',
    f'edge [fontname="Courier,monospace", fontsize=10, color="{palette.FAINT}", arrowsize=0.7]',
)
_TERMINAL = f'shape=ellipse, margin="0.06,0.02", color="{palette.FAINT}", fillcolor="{palette.TERMINAL_FILL}"'
_CLUSTER = f'labeljust=r, style="rounded,filled", color="{palette.CLUSTER_LINE}", margin=14'
# It keeps a label off its arrow, and off the border of its cluster.
_GAP = '<td width="6"></td>'


def as_dot(diagram: Diagram) -> str:
    body = [*_DEFAULTS, *_members(diagram.root), *_arrows(diagram.arrows)]
    return "\n".join([f"digraph {diagram.root.id} {{", *(f"  {line}" for line in body), "}", ""])


def as_image(diagram: Diagram, kind: str) -> bytes:
    """`kind` is an output format of `dot`, such as "svg"."""
    program = shutil.which("dot")
    if program is None:
        raise MissingExtraError(
            f"Drawing {kind.upper()} needs Graphviz's `dot` program, which is not on the PATH. Install it "
            "(apt install graphviz, or brew install graphviz), or write a .mmd or .dot file, which need none."
        )
    done = subprocess.run([program, f"-T{kind}"], input=as_dot(diagram).encode(), capture_output=True)
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip() or f"exit status {done.returncode}"
        raise TypedflowError(f"{program} failed ({reason}). Write a .mmd or .dot file instead.")
    return done.stdout


def _members(cluster: Cluster) -> Iterator[str]:
    for member in cluster.members:
        if isinstance(member, Box):
            style = f", {_TERMINAL}" * member.terminal
            caption = f'<br/><font point-size="10">{_coloured(member.caption, palette.FAINT)}</font>'
            yield f"{member.id} [label=<{_text(member.name)}{caption * bool(member.caption)}>{style}]"
        else:
            yield f"subgraph {member.id} {{"
            title = _coloured(member.name, palette.FAINT)
            yield f'  graph [label=<{title}>, {_CLUSTER}, fillcolor="{palette.CLUSTER_FILL}"]'
            yield from (f"  {line}" for line in _members(member))
            yield "}"


def _arrows(arrows: list[Arrow]) -> Iterator[str]:
    leaving, arriving = Counter(each.tail for each in arrows), Counter(each.head for each in arrows)
    for arrow in arrows:
        attributes = [f"label=<{table}>"] if (table := _table(arrow)) else []
        if arrow.warning:
            attributes.append(f'style=dashed, color="{palette.UNVERIFIED}"')
        if leaving[arrow.tail] == arriving[arrow.head] == 1:
            # Heavy arrows run straight down.
            attributes.append("weight=100")
        yield f"{arrow.tail.id} -> {arrow.head.id} [{', '.join(attributes)}]"


def _table(arrow: Arrow) -> str:
    label = arrow.label
    columns = 2 + max((len(row.values) for row in label.rows), default=0)
    rows = [
        *_line(arrow.ports, palette.STAGE_LINE, columns, bold=True),
        *_line(label.title, palette.INK, columns, bold=bool(label.rows or label.remark)),
        *map(_row, label.rows),
        *_line(label.remark, palette.FAINT, columns),
        *(cell for line in label.alarm for cell in _line(line, palette.ALARM, columns, bold=True)),
        *(cell for line in arrow.warning for cell in _line(line, palette.UNVERIFIED, columns)),
    ]
    if not rows:
        return ""
    cells = "".join(f"<tr>{_GAP}{row}{_GAP}</tr>" for row in rows)
    return f'<table border="0" cellspacing="0" cellpadding="1">{cells}</table>'


def _row(row: Row) -> str:
    cells = [
        (f"{row.change.value} {row.key}".lstrip(), palette.CHANGES[row.change]),
        (row.type, palette.FAINT),
        *((each, palette.INK) for each in row.values),
    ]
    if row.stands_out:
        return "".join(_cell(_coloured(text, palette.ALARM), fill=palette.ALARM_FILL) for text, _ in cells)
    return "".join(_cell(_coloured(text, colour)) for text, colour in cells)


def _line(text: str, colour: str, columns: int, bold: bool = False) -> list[str]:
    content = _coloured(text, colour)
    return [_cell(f"<b>{content}</b>" if bold else content, columns)] if text else []


def _cell(content: str, columns: int = 1, fill: str = "") -> str:
    background = f' bgcolor="{fill}"' * bool(fill)
    return f'<td align="left" colspan="{columns}"{background}>{content}</td>'


def _coloured(text: str, colour: str) -> str:
    # The space at the end parts the columns, and Graphviz refuses an empty element.
    return f'<font color="{colour}">{_text(text)} </font>'


def _text(text: str) -> str:
    # Even in these labels, Graphviz reads \N as the node's name; and some versions stumble over "]".
    return html.escape(printable(text), quote=False).replace("\\", "\\\\").replace("]", "&#93;") or " "
