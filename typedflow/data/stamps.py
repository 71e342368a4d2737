"""Stamps, which answer "has it changed?": while a thing's stamp is the same, so is the thing."""

import hashlib
import json
import os
from typing import TypeAlias

Stamp: TypeAlias = str


def stamp_of(*facts: object) -> Stamp:
    """Of anything that JSON can hold, other stamps included. It is the same on every machine."""
    return hashlib.blake2b(json.dumps(facts, sort_keys=True).encode(), digest_size=8).hexdigest()


def file_stamp(status: os.stat_result) -> Stamp:
    """Of a file where it lies now, at no cost but `os.stat` or `os.fstat`. A copy has another."""
    return f"{status.st_dev}:{status.st_ino}:{status.st_size}:{status.st_mtime_ns}"
