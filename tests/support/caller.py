"""A caller of /v1 in this process, for tests that don't need the real SDKs."""

import asyncio
import json
import uuid

import sayso as ai
from tests.support import puppet
from tests.support.chat import chunks_of, client

PATH = "/v1/chat/completions"
YES, NO = '{"approved": true}', '{"approved": false}'


class Caller:
    def __init__(self, app, name=None, role="user"):
        self.app, self.name = app, name or uuid.uuid4().hex
        self.http, self.ran = client(app, f"{self.name}:{role}"), puppet.ran[self.name]

    async def post(self, *messages, retries=0, **parameters):
        listed = [{"role": "user", "content": m} if isinstance(m, str) else m for m in messages]
        body = {"model": "any", "messages": listed, **parameters}
        headers = {"x-stainless-retry-count": str(retries)}
        return await self.http.post(PATH, json=body, headers=headers)

    async def ask(self, *messages, **parameters):
        response = await self.post(*messages, **parameters)
        assert response.status_code == 200, response.text
        self.thread_id = response.json()["conversation_id"]
        return response.json()["choices"][0]["message"]

    async def sent(self, *messages, **parameters):
        """What the model is sent for a further message."""
        content = (await self.ask(*messages, "?", **parameters))["content"]
        return json.loads(content.rpartition("\n\n")[2])["sent"]

    async def streamed(self, *messages, **parameters):
        chunks = chunks_of(await self.post(*messages, stream=True, **parameters))
        deltas = [chunk["choices"][0]["delta"] for chunk in chunks]
        self.thread_id = chunks[0]["conversation_id"]
        fields = {name: value for delta in deltas for name, value in delta.items()}
        return {**fields, "content": "".join(delta.get("content", "") for delta in deltas)}

    async def started(self, *messages):
        """A request whose `hold` call is running."""
        request = asyncio.create_task(self.ask(*messages))
        while not self.ran:
            await asyncio.sleep(0.001)
        return request

    async def review(self, id, **verdict):
        reviewer = ai.Principal("rita", ["reviewer", "finance"])
        return await self.app.threads.decide(reviewer, id, **verdict)

    async def finish(self, job, result=""):
        """Call back for a job, and wait for all that follows from it."""
        await self.app.threads.complete(puppet.tokens[self.name][job], result)
        await self.at_rest()

    async def at_rest(self):
        while (await self.thread())["status"] not in ("idle", "waiting"):
            await asyncio.sleep(0.005)

    async def thread(self):
        return (await self.http.get(f"/api/chat/{self.thread_id}")).json()


def ids(message):
    return [call["id"] for call in message.get("tool_calls", ())]


def tool(id, content=YES):
    return {"role": "tool", "tool_call_id": id, "content": content}


def refusal(response):
    return response.status_code, response.json()["error"]["code"]
