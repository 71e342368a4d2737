"""One module for each command, with a function `command`.

`--help` imports them all, so each imports torch, mypy and the extras inside its function.
"""
