"""What a user does in an editor, spoken to the real server. In a text, `‸` is the cursor."""

import re
import textwrap

CURSOR = "‸"
PRELUDE = """\
from typing import Annotated, Any, Literal, NotRequired, TypedDict

from jaxtyping import Float, Int64
from torch import Tensor, nn

from typedflow import *
from typedflow.effects import Drops, Needs
from typedflow.loader import Loader
from typedflow.stages import *


class Cloud(TypedDict):
    position: Annotated[Float[Tensor, "n 3"], Unit("m")]
    pressure: Float[Tensor, "n 1"]
    speed: Float[Tensor, "1"]


class HasRadius(TypedDict):
    radius: Float[Tensor, "n 1"]


class Radius(Patch[Cloud, HasRadius]):
    def apply(self, sample: Cloud) -> HasRadius:
        return {"radius": sample["position"].norm(dim=1, keepdim=True)}


cars: list[Cloud] = []
"""
CLOUD = ["position", "pressure", "speed"]


def _units(text):
    return len(text.encode("utf-16-le")) // 2


class Buffer:
    def __init__(self, client, file):
        self.client, self.file = client, file
        self._document, self._version = {"uri": file.as_uri()}, 0

    def type(self, text):
        """Replace the whole text."""
        before, _, after = text.partition(CURSOR)
        self.text, lines = before + after, re.split(r"\r\n?|\n", before)
        self._cursor = {"line": len(lines) - 1, "character": _units(lines[-1])}
        self._version += 1
        document = {**self._document, "version": self._version}
        if self._version == 1:
            opened = {**document, "languageId": self.file.suffix[1:], "text": self.text}
            self.client.notify("textDocument/didOpen", textDocument=opened)
        else:
            changes = [{"text": self.text}]
            self.client.notify("textDocument/didChange", textDocument=document, contentChanges=changes)
        return self

    def program(self, text):
        return self.type(PRELUDE + textwrap.dedent(text))

    def close(self):
        self.client.notify("textDocument/didClose", textDocument=self._document)

    def _ask(self, method, **params):
        return self.client.request(f"textDocument/{method}", textDocument=self._document, **params)

    def items(self):
        offered = self._ask("completion", position=self._cursor)
        return {item["label"]: item for item in offered["items"]} if offered else {}

    def offered(self):
        return sorted(self.items())

    def accepting(self, label):
        return self._edited(self.items()[label]["textEdit"])

    def hover(self):
        found = self._ask("hover", position=self._cursor)
        return found and found["contents"]["value"]

    def hints(self):
        """Each label, with the text before it on its line."""
        whole = {"start": {"line": 0, "character": 0}, "end": {"line": 10**6, "character": 0}}
        ends = (
            (self._offset(each["position"]), each["label"]) for each in self._ask("inlayHint", range=whole)
        )
        return [(self.text[:at].rpartition("\n")[2].strip(), label) for at, label in sorted(ends)]

    def problems(self):
        """The text that each underlines, its code and its message."""
        self.hints()
        published = [
            each["params"]
            for each in self.client.notifications
            if each["method"] == "textDocument/publishDiagnostics"
            and each["params"]["uri"] == self._document["uri"]
        ]
        assert published[-1]["version"] == self._version
        return [
            (self.text[self._slice(each["range"])], each["code"], each["message"])
            for each in published[-1]["diagnostics"]
        ]

    def codes(self):
        return [code for _, code, _ in self.problems()]

    def fixes(self):
        """The text after each quick fix at the cursor."""
        here = {"start": self._cursor, "end": self._cursor}
        actions = self._ask("codeAction", range=here, context={"diagnostics": []})
        return {
            each["title"]: self._edited(*each["edit"]["changes"][self._document["uri"]]) for each in actions
        }

    def _edited(self, edit):
        part = self._slice(edit["range"])
        return self.text[: part.start] + edit["newText"] + self.text[part.stop :]

    def _slice(self, span):
        return slice(self._offset(span["start"]), self._offset(span["end"]))

    def _offset(self, position):
        lines = re.findall(r"[^\r\n]*(?:\r\n?|\n|\Z)", self.text)
        head = lines[position["line"]].encode("utf-16-le")[: 2 * position["character"]]
        return len("".join(lines[: position["line"]]) + head.decode("utf-16-le"))
