"""An unpacked zip under AWS's runtime emulator, and HTTP requests as Lambda's events."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import tempfile
import time
from base64 import b64decode, b64encode
from contextlib import ExitStack, suppress
from urllib.parse import unquote

import httpx

from tests.platforms.building import tool
from tests.support.stores import free_port

SCHEDULED = {"source": "aws.events", "detail-type": "Scheduled Event", "detail": {}}
DOMAINS = {
    "url": "a1.lambda-url.us-east-1.on.aws",
    "http": "a1.execute-api.us-east-1.amazonaws.com",
}


def event_for(request, front="url"):
    """`front` is url, http or rest (the two kinds of API Gateway), or alb."""
    path, _, query = request.url.raw_path.decode().partition("?")
    event = {"headers": dict(request.headers), "isBase64Encoded": True}
    event["body"] = b64encode(request.content).decode()
    if front == "http":
        path = unquote(path)
    if front in DOMAINS:
        http = {"method": request.method, "path": path, "sourceIp": "127.0.0.1"}
        context = {"domainName": DOMAINS[front], "http": http}
        event |= {"version": "2.0", "rawPath": path, "rawQueryString": query}
        return event | {"requestContext": context}
    event |= {"httpMethod": request.method, "path": path}
    event["queryStringParameters"] = dict(request.url.params)
    if front == "alb":
        return event | {"requestContext": {"elb": {}}}
    return event | {"resource": "/{proxy+}", "requestContext": {}}


def response_from(payload):
    prelude, streamed, body = payload.partition(b"\0" * 8)
    head = json.loads(prelude)
    assert "statusCode" in head, head
    if not streamed:
        body = b64decode(head["body"]) if head["isBase64Encoded"] else head["body"].encode()
    headers = [*head["headers"].items(), *(("set-cookie", c) for c in head.get("cookies", ()))]
    extensions = {"streamed": bool(streamed)}
    return httpx.Response(head["statusCode"], headers=headers, content=body, extensions=extensions)


def client_of(function, key=None, front="url"):
    """An HTTP client whose requests become events for `function.invoke`."""

    async def answer(request):
        return response_from(await asyncio.to_thread(function.invoke, event_for(request, front)))

    headers = {"authorization": f"Bearer {key}"} if key else {}
    transport = httpx.MockTransport(answer)
    return httpx.AsyncClient(transport=transport, base_url="https://localhost", headers=headers)


def runtime_command(task, python, streaming):
    """What Lambda's bootstrap runs: the managed runtime, through the wrapper if there is one."""
    managed = [python, "-m", "awslambdaric", "api.aws_lambda.handler"]
    env = {
        "PATH": os.defpath,
        "LAMBDA_TASK_ROOT": str(task),
        "_HANDLER": "api.aws_lambda.handler",
        "AWS_LAMBDA_FUNCTION_NAME": "agent",
        "AWS_EC2_METADATA_DISABLED": "true",
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    if streaming:
        return [task / "sayso-stream", *managed], env
    return managed, env | {"PYTHONPATH": str(tool("awslambdaric"))}


class OnLambda(ExitStack):
    def __init__(self, task, python, env, streaming=True):
        super().__init__()
        self._task = task
        self._command, usual = runtime_command(task, python, streaming)
        self._env = usual | env

    @property
    def log(self):
        return os.pread(self._log.fileno(), 2**24, 0).decode()

    def __enter__(self):
        port = free_port()
        self._url = f"http://127.0.0.1:{port}/2015-03-31/functions/function/invocations"
        # Without these, the emulator would listen on every interface.
        options = ["--runtime-interface-emulator-address", f"127.0.0.1:{port}"]
        options += ["--runtime-api-address", f"127.0.0.1:{free_port()}"]
        self._log = self.enter_context(tempfile.TemporaryFile("a+"))
        process = subprocess.Popen(
            [tool("bin/aws-lambda-rie"), *options, *self._command],
            cwd=self._task,
            env=self._env,
            stdout=self._log,
            stderr=self._log,
        )
        self.callback(process.wait)
        # Unlike a kill, this lets the emulator end the runtime that it started.
        self.callback(process.send_signal, signal.SIGTERM)
        self._http = self.enter_context(httpx.Client(timeout=60, verify=False, trust_env=False))
        while process.poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                return self
            time.sleep(0.02)
        raise AssertionError(self.log)

    def invoke(self, event):
        return self._http.post(self._url, json=event).content
