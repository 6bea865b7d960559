"""A built function under Vercel's own Python runtime, started the way the platform starts it."""

import json
import os
import queue
import socket
import subprocess
import threading
from base64 import b64decode
from contextlib import ExitStack, suppress
from tempfile import TemporaryDirectory

from tests.support.daemons import free_port

FUNCTION = ".vercel/output/functions/python.func"
SUBSCRIBER = ".vercel/output/functions/_py_subscribers/api-vercel__queue__wake.func"


class OnVercel(ExitStack):
    def __init__(self, function, python, env):
        super().__init__()
        self._function, self._python, self._env = function, python, env
        self._log = []
        #: The ids of the invocations that the runtime has told the platform are over.
        self.ended = queue.Queue()

    @property
    def log(self):
        return "\n".join(self._log)

    def __enter__(self):
        path = f"{self.enter_context(TemporaryDirectory())}/ipc"
        listener = self.enter_context(socket.create_server(path, family=socket.AF_UNIX))
        listener.settimeout(60)
        env = json.loads((self._function / ".vc-config.json").read_text())["environment"]
        if prefix := env.get("PYTHONPYCACHEPREFIX"):
            env["PYTHONPYCACHEPREFIX"] = prefix.replace("/var/task", str(self._function))
        env |= {"VERCEL": "1", "VERCEL_ENV": "production", "VERCEL_IPC_PATH": path}
        # A test that has no queue must not reach Vercel's.
        env |= {"VERCEL_QUEUE_BASE_URL": f"http://127.0.0.1:{free_port()}"}
        command = [self._python, "-S", "vc__handler__python.py"]
        self.process = subprocess.Popen(command, cwd=self._function, env=env | self._env)
        self.callback(self.process.wait)
        self.callback(self.process.kill)
        messages = _messages(self.enter_context(listener.accept()[0]))
        for message in messages:
            if message["type"] == "server-started":
                self.url = f"http://127.0.0.1:{message['payload']['httpPort']}"
                threading.Thread(
                    target=lambda: list(map(self._note, messages)), daemon=True
                ).start()
                return self
            self._note(message)
        self.close()
        raise AssertionError(f"The function didn't start: {self.log}")

    def _note(self, message):
        payload = message["payload"]
        if message["type"] == "log":
            self._log.append(b64decode(payload["message"]).decode())
        elif message["type"] == "end":
            self.ended.put(payload["context"]["invocationId"])
        elif message["type"] == "unrecoverable-error":
            self._log.append(str(payload))


def _messages(connection):
    rest = b""
    with suppress(OSError):
        while data := os.read(connection.fileno(), 2**16):
            *whole, rest = (rest + data).split(b"\0")
            yield from map(json.loads, whole)
