"""Work for other processes, which import this module by name and so should find it light."""

import multiprocessing.connection
import os
import signal
from pathlib import Path


def square(number):
    return number * number


def fail_on_three(number):
    if number == 3:
        raise ZeroDivisionError("three")
    return number


class TwoPartError(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} and {second}")


def fail_unpicklably(number):
    raise TwoPartError("left", "right")


def die_once(marker: Path):
    if not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)


def die_once_on_three(marker, number):
    if number == 3:
        die_once(marker)
    return number


def die_on_three(number):
    if number == 3:
        os.kill(os.getpid(), signal.SIGKILL)
    return number


def die_while_sending_three(marker, number):
    def send_half(connection, data):
        os.write(connection.fileno(), bytes(data)[: len(data) // 2])
        die_once(marker)

    if number == 3 and not marker.exists():
        multiprocessing.connection.Connection._send = send_half
    return number


def warn_of(number):
    from typedflow.schema.errors import warn

    warn(f"case {number} is odd")
    return number


def doubled(tensor):
    return tensor * 2


class CountingCalls:
    calls = 0

    def __call__(self, _):
        self.calls += 1
        return self.calls
