"""The pages of docs/ that are generated. They are committed, so that they can be read as plain files."""

from pathlib import Path

from manual.commands import commands_page
from manual.config_keys import config_page
from manual.python_names import stages_page

ROOT = Path(__file__).parents[1]
GENERATED = {"commands.md": commands_page, "config.md": config_page, "built-in-stages.md": stages_page}
