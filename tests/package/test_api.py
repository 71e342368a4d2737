from tests.package import api


def test_the_public_names_and_signatures_are_the_stored_ones():
    assert api.text() == api.STORED.read_text(encoding="utf-8"), api.__doc__.splitlines()[-1]
