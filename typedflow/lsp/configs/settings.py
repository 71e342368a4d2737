"""What the JSON Schema says of a place in a config."""

import re
from collections.abc import Iterable, Iterator, Sequence

from typedflow.aero.config.json_schema import config_schema
from typedflow.aero.config.steps import Offered
from typedflow.specs.forms import NAMES, Json, NameKind
from typedflow.specs.yaml_words import Word


class Settings:
    def __init__(self, stages: Iterable[Offered], words: Sequence[Word], is_data_spec: bool) -> None:
        self._schema = config_schema(stages)
        self._top = self._schema["then" if is_data_spec else "else"]
        self._values = {each.keys: each.text for each in words if not each.is_key}

    def at(self, keys: tuple[str, ...]) -> list[Json]:
        """The schema of the value under these keys, and then those of each of its forms."""
        forms = list(self._forms(self._top, ()))
        for depth, key in enumerate(keys, 1):
            inner = [each for form in forms if (each := _under(form, key)) is not None]
            forms = [form for each in inner for form in self._forms(each, keys[:depth])]
        return forms

    def names(self, word: Word) -> NameKind | None:
        """What kind of name belongs in the place of a word."""
        if word.is_key:
            forms = [each.get("propertyNames", {}) for each in self.at(word.keys[:-1])]
        else:
            forms = self.at(word.keys)
        return next((each[NAMES] for each in forms if NAMES in each), None)

    def _forms(self, schema: Json, keys: tuple[str, ...]) -> Iterator[Json]:
        yield schema
        if "$ref" in schema:
            yield from self._forms(self._schema["$defs"][schema["$ref"].rpartition("/")[2]], keys)
        for option in schema.get("anyOf", ()):
            yield from self._forms(option, keys)
        for rule in schema.get("allOf", ()):
            wanted = rule.get("if", {}).get("properties", {})
            if wanted and all(
                self._values.get((*keys, key)) == each["const"] for key, each in wanted.items()
            ):
                yield from self._forms(rule["then"], keys)


def _under(form: Json, key: str) -> Json | None:
    patterned = [
        each for pattern, each in form.get("patternProperties", {}).items() if re.search(pattern, key)
    ]
    # Of two patterns that fit, the later is the narrower.
    choices = [form.get("properties", {}).get(key), *reversed(patterned), form.get("additionalProperties")]
    choices += [form.get("items")] * key.isdecimal()
    return next((each for each in choices if isinstance(each, dict)), None)


def description(forms: Sequence[Json]) -> str:
    """What a setting means, and its default, in Markdown."""
    about = next((each["description"] for each in forms if "description" in each), "")
    default = next((each["default"] for each in forms if "default" in each), None)
    if isinstance(default, bool):
        default = str(default).lower()
    return f"{about} The default is `{default}`.".strip() if isinstance(default, str | int | float) else about


def choices(forms: Sequence[Json]) -> dict[str, str]:
    """The words among which a value is chosen, each with what it means."""
    found: dict[str, str] = {}
    for each in forms:
        words = [*each.get("enum", ()), each.get("const")]
        words += ["true", "false"] * (each.get("type") == "boolean")
        found |= {word: each.get("description", "") for word in words if isinstance(word, str)}
    return found
