"""Makes mypy read shadow.pyi in place of the module where jaxtyping hides its dtypes."""

from pathlib import Path

from mypy.modulefinder import get_search_dirs, mypy_path
from mypy.nodes import MypyFile
from mypy.options import Options

from typedflow.mypy.versions import supported_range, warn, warn_if_unsupported

MODULE = "jaxtyping._indirection"
_SHADOW = Path(__file__).with_name("shadow.pyi")
_ORIGINAL = "_indirection.py"


def install(options: Options) -> None:
    """Shadow each jaxtyping that mypy could find; it may be checking another environment than its own."""
    on_path, site_packages = get_search_dirs(options.python_executable)
    folders = dict.fromkeys(map(Path, [*mypy_path(), *options.mypy_path, *on_path, *site_packages]))
    found = [folder for folder in folders if (folder / "jaxtyping" / "__init__.py").is_file()]
    originals = [folder / "jaxtyping" / _ORIGINAL for folder in found]
    options.shadow_file = [
        *(options.shadow_file or ()),
        *([str(original), str(_SHADOW)] for original in originals if original.is_file()),
    ]
    for metadata in found[0].glob("jaxtyping-*.dist-info") if found else ():
        warn_if_unsupported("jaxtyping", metadata.stem.removeprefix("jaxtyping-"))


def warn_if_missed(package: MypyFile, options: Options) -> None:
    """Say so if the jaxtyping that mypy has found is not a shadowed one."""
    original = Path(package.path).with_name(_ORIGINAL).resolve()
    if all(Path(source).resolve() != original for source, _ in options.shadow_file or ()):
        warn(
            f"dtypes and shapes are not checked, because the plugin cannot read {package.path}. "
            f'Install "{supported_range("jaxtyping")}" in the environment that mypy checks.'
        )
