"""A hook of MkDocs that gives the site the repository's layout, so that a link works in both."""

from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

from manual.config_keys import config_page
from manual.python_names import PUBLIC_MODULES, module_page

_SHOWN = ("*.md", "docs/**/*.*", "examples/*.py", "examples/configs/*", "typedflow/*/README.md")


def on_config(config: MkDocsConfig) -> None:
    config.nav = [*(config.nav or ()), {"Python": [f"python/{name}.md" for name in PUBLIC_MODULES]}]


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    if page.file.src_uri == "docs/config.md":
        # The site has room for the keys' whole docstrings.
        return config_page(str)
    # The tests' name for a block of output becomes its title.
    return markdown.replace("```text output\n", '```text title="Output"\n')


def on_files(files: Files, config: MkDocsConfig) -> Files:
    root = Path(config.docs_dir).parent
    theme = [each for each in files if each.src_dir != config.docs_dir]
    ours = [
        File(path.relative_to(root).as_posix(), str(root), config.site_dir, config.use_directory_urls)
        for pattern in _SHOWN
        for path in root.glob(pattern)
    ]
    python = [
        File.generated(config, f"python/{name}.md", content=module_page(name)) for name in PUBLIC_MODULES
    ]
    return Files([*theme, *ours, *python])
