"""As much of a Language Server Protocol client as the tests need."""

import itertools
import json
import subprocess
import sys
import threading
from contextlib import contextmanager

_PATIENCE_SECONDS = 240


class Client:
    def __init__(self, process):
        self.process = process
        self._numbers = itertools.count()
        self.notifications = []
        self.after_next_request = None

    def notify(self, method, **params):
        self._send({"method": method, "params": params})

    def request(self, method, **params):
        number = next(self._numbers)
        self._send({"id": number, "method": method, "params": params})
        if self.after_next_request:
            self._send(self.after_next_request)
            self.after_next_request = None
        while True:
            message = self._receive()
            if "method" not in message and message["id"] == number:
                assert "error" not in message, message
                return message["result"]
            if "method" in message and "id" in message:
                self._send({"id": message["id"], "result": self._answer(message)})
            elif "method" in message:
                self.notifications.append(message)

    def completions(self, file, text):
        """The labels that are offered at the end of `text`, with the quote and bracket closed behind it."""
        document, lines = {"uri": file.as_uri()}, text.split("\n")
        content = {**document, "languageId": "python", "version": 1, "text": text + '"]\n'}
        self.notify("textDocument/didOpen", textDocument=content)
        cursor = {"line": len(lines) - 1, "character": len(lines[-1])}
        offered = self.request("textDocument/completion", textDocument=document, position=cursor)
        self.notify("textDocument/didClose", textDocument=document)
        return {item["label"].strip('"') for item in (offered or {}).get("items", ())}

    def underlines(self, file, text):
        """What is underlined once `text` is saved: each place's text, with its message."""
        file.write_text(text)
        document = {"uri": file.as_uri()}
        content = {**document, "languageId": "python", "version": 1, "text": text}
        self.notify("textDocument/didOpen", textDocument=content)
        found = self.next_diagnostics(file)
        self.notify("textDocument/didClose", textDocument=document)
        self.next_diagnostics(file)
        lines = text.split("\n")
        return [
            (lines[start["line"]][start["character"] : end["character"]], each["message"])
            for each in found
            for start, end in [(each["range"]["start"], each["range"]["end"])]
        ]

    def next_diagnostics(self, file):
        while True:
            message = self._receive()
            if (
                message.get("method") == "textDocument/publishDiagnostics"
                and message["params"]["uri"] == file.as_uri()
            ):
                return message["params"]["diagnostics"]

    def _answer(self, request):
        if request["method"] != "workspace/configuration":
            return None
        settings = {"python": {"pythonPath": sys.executable}}
        return [settings.get(item.get("section"), {}) for item in request["params"]["items"]]

    def _send(self, message):
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.process.stdin.flush()

    def _receive(self):
        headers = dict(
            line.split(b": ") for line in iter(lambda: self.process.stdout.readline().strip(), b"")
        )
        assert headers, "the language server has ended"
        return json.loads(self.process.stdout.read(int(headers[b"Content-Length"])))


def basedpyright(folder):
    return _server(folder, "-c", "from basedpyright.langserver import main; main()", "--stdio")


def pylsp(folder):
    return _server(folder, "-m", "pylsp")


def typedflow(folder):
    return _server(folder, "-P", "-m", "typedflow", "lsp")


@contextmanager
def _server(folder, *arguments):
    command = [sys.executable, *arguments]
    with subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        # The server ends with its input, which turns a hang into a failure.
        watchdog = threading.Timer(_PATIENCE_SECONDS, process.stdin.close)
        watchdog.start()
        try:
            client = Client(process)
            client.request(
                "initialize",
                processId=None,
                rootUri=folder.as_uri(),
                workspaceFolders=[{"uri": folder.as_uri(), "name": folder.name}],
                capabilities={"workspace": {"configuration": True}},
            )
            client.notify("initialized")
            yield client
        finally:
            watchdog.cancel()
