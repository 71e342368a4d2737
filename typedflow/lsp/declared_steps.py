"""The user's own steps of a config, as far as their source declares them. Nothing is imported for it."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from typedflow.schema.edges import Contract


class DeclaredStep(NamedTuple):
    # The type of each parameter of its constructor, as text.
    parameters: Mapping[str, str]
    required: frozenset[str]
    # Its constructor has `**keywords`, or cannot be seen.
    takes_any: bool
    # The parameters that name keys of the case.
    key_parameters: frozenset[str]
    contract_for: Callable[[Mapping[str, object]], Contract]
