from pathlib import Path

from tests.package import api


def test_the_public_names_and_signatures_are_the_stored_ones():
    stored = Path(__file__).with_name("api.txt").read_text(encoding="utf-8")
    assert api.text().splitlines() == stored.splitlines(), api.__doc__.splitlines()[-1]
