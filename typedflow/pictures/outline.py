"""A stage as indented text: what `print` shows."""

from collections.abc import Iterable, Iterator

from typedflow.pictures.labels import Label, label_of, printable
from typedflow.schema.composites import Batching, Sequential
from typedflow.schema.graph import Graph
from typedflow.schema.trace import Trace
from typedflow.schema.wires import name_of
from typedflow.schema.wording import quoted


def outline(root: Trace) -> str:
    body = [*_entry("input", label_of(root.contract.takes)), *_inside(root), *_outputs(root)]
    return "\n".join(map(printable, [root.title, *_indented(body)]))


def _outputs(root: Trace) -> Iterator[str]:
    if root.ports is None:
        yield from _entry("output", label_of(root.edge.output), unverified=root.unchecked)
    else:
        yield from _ports(root)


def _ports(stage: Trace) -> Iterator[str]:
    sources = stage.contract.outputs if isinstance(stage.contract, Graph) else {}
    for port, schema in (stage.ports or {}).items():
        source = name_of(sources[port]) if port in sources else ""
        yield from _entry(f"output {quoted(port)}", label_of(schema), source)


def _inside(composite: Trace) -> Iterator[str]:
    contract, children = composite.contract, composite.children()
    if isinstance(contract, Batching):
        lists = {
            "sample processors": contract.sample_slots,
            "collators": contract.collators,
            "batch processors": contract.batch_slots,
        }
        for heading, slots in lists.items():
            if slots:
                yield heading
                yield from _indented(line for slot in slots for line in _stage(children[slot]))
        return
    for slot, child in children.items():
        feed = name_of(contract.feeds[slot]) if isinstance(contract, Graph) else ""
        yield from _stage(child, feed)


def _stage(stage: Trace, source: str = "") -> Iterator[str]:
    contract, edge = stage
    single = not contract.composite and stage.ports is None
    label = label_of(edge.output, edge.produced) if single else Label()
    yield from _entry(stage.title, label, source, stage.unchecked)
    yield from _indented(_inside(stage))
    # The last stage of a chain has shown the chain's outputs.
    if not isinstance(contract, Sequential):
        yield from _indented(_ports(stage))


def _entry(name: str, label: Label, source: str = "", unverified: Iterable[str] = ()) -> Iterator[str]:
    yield name + f": {label.title}" * bool(label.title) + f"  <- {source}" * bool(source)
    width = max((len(row.key) for row in label.rows), default=0)
    warnings = [f"? unverified: {reason}" for reason in unverified]
    rows = [f"{row.change.value:1} {row.key:{width}}  {row.type}".rstrip() for row in label.rows]
    yield from _indented([*warnings, *rows, *[f"  ({label.remark})"] * bool(label.remark)])


def _indented(lines: Iterable[str]) -> Iterator[str]:
    return (f"  {line}" for line in lines)
