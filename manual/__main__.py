"""Writes the generated pages into docs/."""

from manual.pages import GENERATED, ROOT
from typedflow.support.files import write_text

for name, text_of in GENERATED.items():
    write_text(ROOT / "docs" / name, text_of())
