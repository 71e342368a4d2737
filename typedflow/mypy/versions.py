"""The versions of mypy and jaxtyping that the plugin is known to work with."""

import re
import sys

# From the first version, up to but not including the second. pyproject.toml declares the same.
SUPPORTED = {"mypy": ((2, 2), (2, 6)), "jaxtyping": ((0, 3, 4), (0, 4))}


def supported_range(package: str) -> str:
    first, beyond = (".".join(map(str, version)) for version in SUPPORTED[package])
    return f"{package}>={first},<{beyond}"


def warn_if_unsupported(package: str, version: str) -> None:
    first, beyond = SUPPORTED[package]
    if not first <= tuple(map(int, re.findall(r"\d+", version)[:3])) < beyond:
        warn(
            f"the plugin has not been tried with {package} {version}, and may miss shapes and keys. "
            f'Install "{supported_range(package)}".'
        )


def warn(message: str) -> None:
    print(f"typedflow: warning: {message}", file=sys.stderr)
