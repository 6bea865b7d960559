"""Other people's servers, each in a process of its own on a loopback port."""

import atexit
import os
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress

#: For servers that all the tests of a process share.
at_exit = ExitStack()
atexit.register(at_exit.close)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def start(stack, command, port, env=(), user=None, stop=signal.SIGKILL):
    """Returns once it listens. It is sent `stop` when the stack closes."""
    folder = stack.enter_context(tempfile.TemporaryDirectory())
    process = subprocess.Popen(
        command,
        env={**os.environ, **dict(env), "TMPDIR": folder},
        cwd="/" if user else folder,
        user=user,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    stack.callback(process.wait)
    stack.callback(process.send_signal, stop)
    while process.poll() is None:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return port
        time.sleep(0.02)
    raise RuntimeError(f"{command} ended with {process.returncode}")
