import pkgutil
import re

from typedflow.cli import commands


def test_the_help_lists_every_command_under_its_job(cli):
    panels = cli("--help").out.split("╭─ ")[2:]
    by_job = {each.partition(" ─")[0]: re.findall(r"^│ (\w+)", each, re.MULTILINE) for each in panels}
    assert by_job["Get started"] == ["demo", "init"]
    assert by_job["Prepare data"] == ["stats", "convert", "melodies"]
    listed = [name for names in by_job.values() for name in names]
    assert sorted(listed) == [each.name for each in pkgutil.iter_modules(commands.__path__)]
