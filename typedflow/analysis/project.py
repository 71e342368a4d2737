"""A project's settings, `[tool.typedflow]` in pyproject.toml, and the files that they name."""

import glob
import os
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from typedflow.schema.errors import ConfigError
from typedflow.schema.wording import did_you_mean, quoted
from typedflow.support.files import user_path

PYTHON = (".py", ".pyi")
YAML = (".yaml", ".yml")

_SETTINGS = {"stages": 'modules, as in ["steps"]', "check": 'targets, as in ["src", "configs/*.yaml"]'}
_FOREIGN_FOLDERS = frozenset({"__pycache__", "node_modules", "site-packages"})
# Read line by line, as the file may be broken. A part of a Hydra config takes the value from another file.
_CONFIG_KEY = re.compile(
    r"""^["']?(data_specs?|position_dim)["']?[ \t]*:(?![ \t]*["']?(\$\{(?!oc\.env)|\?\?\?))""", re.MULTILINE
)
_STATISTICS_FILE = re.compile(r"""^dataset_statistics[ \t]*:[ \t]*["']?([^"'#\r\n]+)""", re.MULTILINE)
_HEAD_BYTES = 1 << 20


@dataclass(frozen=True)
class Project:
    root: Path
    # The entries of each setting, as they are written.
    stages: tuple[str, ...] = ()
    check: tuple[str, ...] = ()

    def targets(self) -> list[str]:
        """The entries of `check`, from `root`, with each pattern replaced by its matches if it has any."""
        return [each for entry in self.check for each in self._matches(entry) or [entry]]

    def configs(self) -> list[Path]:
        """The YAML files that `check` names, or that are configs in a folder which it names."""
        found: list[Path] = []
        for path in (self.root / user_path(each) for each in self.targets()):
            found += configs_in(path) if path.is_dir() else [path] * (is_yaml(path) and path.is_file())
        return list(dict.fromkeys(found))

    def names_file(self, file: Path) -> bool:
        """Whether `check` has an entry or a pattern for this very file. No folder is searched."""
        return file.resolve() in {(self.root / user_path(each)).resolve() for each in self.targets()}

    def _matches(self, entry: str) -> list[str]:
        if (self.root / user_path(entry)).exists():
            return [entry]
        # Unlike `Path.glob`, it takes absolute patterns, and passes over hidden folders.
        matches = glob.glob(str(user_path(entry)), root_dir=self.root, recursive=True)  # noqa: PTH207
        found = {each: self.root / each for each in matches if _is_target(self.root / each)}
        # Statistics often lie beside the configs that name them.
        named = {file for each in found.values() if is_yaml(each) for file in _statistics_of(each)}
        return sorted(each for each, file in found.items() if file.resolve() not in named)


def settings_file(folder: Path) -> Path | None:
    """The pyproject.toml in or above an absolute folder."""
    files = (each / "pyproject.toml" for each in (folder, *folder.parents))
    return next(filter(Path.is_file, files), None)


def project_at(folder: Path) -> Project:
    """The project that `folder` lies in. Without a pyproject.toml it has no settings."""
    folder = Path(os.path.abspath(folder))  # noqa: PTH100 (a link keeps its own name)
    if (file := settings_file(folder)) is None:
        return Project(folder)
    try:
        settings = tomllib.loads(file.read_text(encoding="utf-8-sig")).get("tool", {}).get("typedflow", {})
        entries = {key: [given] if isinstance(given, str) else given for key, given in settings.items()}
    except (ValueError, AttributeError, OSError) as error:
        raise ConfigError(f"{file}: [tool.typedflow] cannot be read: {error}") from None
    for key, given in entries.items():
        if key not in _SETTINGS:
            raise ConfigError(
                f"{file}: [tool.typedflow] has no setting {quoted(key)}.{did_you_mean(key, _SETTINGS)}"
            )
        if not (isinstance(given, list) and all(isinstance(each, str) and each for each in given)):
            raise ConfigError(f"{file}: [tool.typedflow] {key} must list {_SETTINGS[key]}, not {given!r}.")
    return Project(file.parent, **{key: tuple(given) for key, given in entries.items()})


def is_yaml(path: Path) -> bool:
    return path.suffix.lower() in YAML


def has_config_key(text: str) -> bool:
    """Whether a YAML text has the key that every config has, or the one that every data spec has."""
    return _CONFIG_KEY.search(text.lstrip("\ufeff")) is not None


def configs_in(folder: Path) -> list[Path]:
    return [file for file in files_in(folder) if is_yaml(file) and has_config_key(_head(file))]


def holds_targets(folder: Path) -> bool:
    return any(each.suffix in PYTHON for each in files_in(folder)) or bool(configs_in(folder))


def files_in(folder: Path) -> Iterator[Path]:
    """Its files at any depth, but for hidden ones and those of installed packages."""
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith(".") and name not in _FOREIGN_FOLDERS
            if not any(os.path.lexists(Path(parent, name, mark)) for mark in ("pyvenv.cfg", "conda-meta"))
        )
        yield from (Path(parent, name) for name in sorted(files) if not name.startswith("."))


def _is_target(match: Path) -> bool:
    return holds_targets(match) if match.is_dir() else is_yaml(match) or match.suffix in PYTHON


def _statistics_of(config: Path) -> list[Path]:
    names = _STATISTICS_FILE.findall(_head(config))
    return [(config.parent / user_path(each.strip())).resolve() for each in names]


def _head(file: Path) -> str:
    if not os.access(file, os.R_OK) or not file.is_file():
        return ""
    with file.open("rb") as stream:
        # Without its zero bytes, a key in UTF-16 reads as it does in UTF-8.
        return stream.read(_HEAD_BYTES).replace(b"\0", b"").decode(errors="ignore")
