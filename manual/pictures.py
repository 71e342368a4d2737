"""Runs the guide, and puts the pictures that it draws into docs/images."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from manual.pages import ROOT

_DRAWN = ("prepare.svg", "preview.png", "audit.png", "rollout.png")


def _take_screenshot(page: Path) -> None:
    offline = ["--disable-background-networking", "--disable-component-update", "--no-first-run"]
    # Chromium does not start as root with its sandbox.
    as_root = ["--no-sandbox"] * (os.geteuid() == 0)
    picture = [f"--screenshot={page.with_suffix('.png')}", "--window-size=1000,810", "--hide-scrollbars"]
    profile = f"--user-data-dir={page.parent / 'profile'}"
    subprocess.run(
        ["chromium", "--headless", *offline, *as_root, *picture, profile, page.as_uri()], check=True
    )


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        run_guide = [sys.executable, str(ROOT / "tests/docs/page.py"), str(ROOT / "docs/guide.md")]
        subprocess.run(run_guide, cwd=folder, check=True)
        _take_screenshot(Path(folder, "audit.html"))
        for name in _DRAWN:
            shutil.copy(Path(folder, name), ROOT / "docs" / "images")
