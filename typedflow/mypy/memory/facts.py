"""What the plugin knows of a stage beyond its type."""

from dataclasses import dataclass, replace

from typedflow.schema.composites import ChainEnd, Sequential, chain_name, numbered
from typedflow.schema.contracts import Untyped
from typedflow.schema.edges import Contract, Slot


@dataclass(frozen=True, eq=False, repr=False)
class Facts:
    # The stages of a chain without a name, which a longer chain takes over; otherwise the stage itself.
    parts: tuple[Slot, ...]
    # A constructor may pass any name, or a dict of outputs, to `Stage.__init__`.
    knows_name: bool = False
    knows_ports: bool = True
    # A mistake in it has been reported, so what follows from that is not.
    is_broken: bool = False
    end: ChainEnd | None = None

    @classmethod
    def single(
        cls, name: str, contract: Contract, knows_name: bool = False, knows_ports: bool = True
    ) -> "Facts":
        return cls((Slot(name, contract),), knows_name, knows_ports)

    @classmethod
    def broken(cls, name: str) -> "Facts":
        return cls((Slot(name, Untyped()),), knows_ports=False, is_broken=True)

    @property
    def name(self) -> str:
        return chain_name(self.parts)

    @property
    def contract(self) -> Contract:
        if len(self.parts) == 1:
            return self.parts[0].contract
        names = numbered(part.name for part in self.parts)
        return Sequential(
            tuple(replace(part, name=name) for name, part in zip(names, self.parts, strict=True))
        )

    def chain_end(self) -> ChainEnd:
        """Where it has got to as the start of a chain."""
        return self.end or ChainEnd(self.parts[0].contract.assumes).extended(self.parts)[0]

    @property
    def slot(self) -> Slot:
        return Slot(self.name, self.contract, is_unnamed_chain=len(self.parts) > 1)
