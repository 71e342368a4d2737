"""The class behind inferred TypedDicts: mypy checks their keys, and takes them for a dict otherwise.

With mypy's own, a batch would be no `dict[str, Tensor]`, and each of its `values()` an `object`.
"""

from mypy.nodes import SymbolTableNode, TypeInfo
from mypy.plugin import ClassDefContext
from mypy.types import TypedDictType


def declare(ctx: ClassDefContext) -> None:
    """mypy insists that the class behind a TypedDict is declared as one."""
    empty = TypedDictType({}, set(), set(), ctx.api.named_type("typing._TypedDict"))
    ctx.cls.info.update_typeddict_type(empty)


def forget_declared_keys(symbol: SymbolTableNode | None) -> None:
    """mypy would give a dict display the class's keys, which are none. Its cache brings them back."""
    if symbol and isinstance(symbol.node, TypeInfo):
        symbol.node.special_alias = None
