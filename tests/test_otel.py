import json
import os
import subprocess
import sys

import pytest
from opentelemetry import baggage, context, trace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import sayso as ai
from sayso import otel
from sayso.errors import ModelError
from sayso.messages import ToolCallPart, ToolResult, Usage
from sayso.stores.memory import MemoryStore
from sayso.testing import ScriptedModel
from tests.support.chat import Chat, client, make_app
from tests.support.loopback import Service
from tests.support.needs import ROOT
from tests.support.payments import payments

ANN = ai.Principal("ann")


class Recorder:
    """Its batches never leave by themselves, so whatever it has seen was flushed."""

    def __init__(self):
        self._exporter, self.provider = InMemorySpanExporter(), TracerProvider()
        batches = BatchSpanProcessor(self._exporter, schedule_delay_millis=3_600_000)
        self.provider.add_span_processor(batches)

    def tracer(self, **options):
        return otel.OtelTracer(self.provider, **options)

    def spans(self, prefix=""):
        return [s for s in self._exporter.get_finished_spans() if s.name.startswith(prefix)]

    @property
    def everything(self):
        return "".join(span.to_json() for span in self.spans())


@pytest.fixture
def recorder():
    recorder = Recorder()
    yield recorder
    recorder.provider.shutdown()


@pytest.fixture
def collector(monkeypatch):
    with Service() as collector:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "")
        yield collector


def exported(collector):
    posts = [ExportTraceServiceRequest.FromString(each.body) for each in collector.requests]
    resources = [resource for post in posts for resource in post.resource_spans]
    return [span for each in resources for scope in each.scope_spans for span in scope.spans]


async def test_the_turns_on_either_side_of_a_pause_are_linked(recorder):
    (agent, model, _), store = payments(), MemoryStore()
    first, second = (
        client(make_app(agent, model, store=store, name="desk", tracer=recorder.tracer()))
        for _ in range(2)
    )
    chat = await Chat(first).say("A private matter")
    assert [span.name for span in recorder.spans()] == ["chat test", "invoke_agent desk"]
    chat.http = second
    await chat.decide(True)
    asking, paused, call, answering, resumed = recorder.spans()

    assert paused.links == ()
    (link,) = resumed.links
    assert link.context.trace_id == paused.context.trace_id != resumed.context.trace_id
    assert link.context.span_id == paused.context.span_id == asking.parent.span_id
    assert call.parent.span_id == answering.parent.span_id == resumed.context.span_id
    assert [turn.attributes["sayso.outcome"] for turn in (paused, resumed)] == ["waiting", "done"]
    assert resumed.attributes["gen_ai.conversation.id"] == chat.id
    assert call.name == "execute_tool pay"
    assert call.attributes["gen_ai.tool.call.id"] == chat.calls[0]["toolCallId"]
    assert answering.kind == trace.SpanKind.CLIENT
    assert answering.attributes["gen_ai.provider.name"] == "scripted"
    assert answering.attributes["gen_ai.usage.input_tokens"] == 2
    assert asking.attributes["gen_ai.response.finish_reasons"] == ("tool_call",)
    assert all(span.status.is_ok for span in recorder.spans())
    for content in ("private", "receipt", "settled", '"ann"'):
        assert content not in recorder.everything

    await chat.say("A new prompt")
    assert recorder.spans()[-1].links == ()


def test_a_turn_starts_with_the_current_span_and_no_baggage(recorder):
    with recorder.provider.get_tracer("web").start_as_current_span("request") as request:
        attached = context.attach(baggage.set_baggage("token", "hush"))
        start = recorder.tracer().context()
        context.detach(attached)
    assert (start.run(trace.get_current_span), start.run(baggage.get_all)) == (request, {})
    assert (len(start), len(ai.tracing.Tracer().context())) == (1, 0)


async def test_content_when_asked_for(recorder, monkeypatch):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "True")
    await make_app(*payments(False)[:2], tracer=recorder.tracer()).threads.send(ANN, "t", "Rent")
    call, step = recorder.spans("execute_tool")[0].attributes, recorder.spans("chat")[-1].attributes
    assert json.loads(call["gen_ai.tool.call.arguments"]) == {"amount": 900, "note": "Rent"}
    assert json.loads(call["gen_ai.tool.call.result"]) == "receipt 77"
    (answer,) = json.loads(step["gen_ai.output.messages"])
    assert answer["parts"] == [{"type": "text", "content": "All settled."}]


@pytest.mark.parametrize("value", ["x" * 999, 'é"\n\x01😀' * 99, [{"n": [1.5, None, "ab"]}] * 99])
def test_long_content_is_valid_json_wherever_it_is_cut(recorder, value, monkeypatch):
    tracer = recorder.tracer(content=True)
    for limit in range(200, 240):
        monkeypatch.setattr(otel, "MAX_CONTENT_CHARACTERS", limit)
        with tracer.call(ToolCallPart(id="1", name="read", args={})) as span:
            span.call_ended(ToolResult(status="ok", output=value))
        recorder.provider.force_flush()
        attributes = recorder.spans()[-1].attributes
        assert len(cut := attributes["gen_ai.tool.call.result"]) <= limit
        assert (json.loads(cut)[:2], attributes["sayso.content_cut"]) == (value[:2], True)


async def test_a_step_inside_a_call_that_waits_is_its_child_with_all_its_tokens(recorder):
    tracer, usage = recorder.tracer(), Usage(cache_write_tokens=7, reasoning_tokens=3)
    with tracer.call(ToolCallPart(id="1", name="ask", args={})), tracer.step("a:b") as span:
        span.step_ended(ai.assistant_message("Hi").model_copy(update={"usage": usage}))
    await tracer.flush()
    step, waiting = recorder.spans()
    assert (step.parent, waiting.status.is_ok) == (waiting.context, True)
    assert step.attributes["gen_ai.usage.cache_creation.input_tokens"] == 7
    assert step.attributes["gen_ai.usage.reasoning.output_tokens"] == 3


async def test_failures_are_marked_without_their_text(recorder):
    async def decline():
        raise ai.ToolError("A private matter")

    agent, model, _ = payments(False, decline)
    broken = ScriptedModel([ModelError("A private matter")])
    for each in (model, broken):
        await make_app(agent, each, tracer=recorder.tracer()).threads.send(ANN, "t", "Pay")
    failed = {s.name: s.attributes["error.type"] for s in recorder.spans() if not s.status.is_ok}
    assert failed == {
        "execute_tool pay": "tool_error",
        "chat test": "model_failed",
        "invoke_agent sayso": "model_failed",
    }
    assert "private" not in recorder.everything


async def test_a_bare_run_and_a_tools_own_spans(recorder):
    async def charge():
        recorder.provider.get_tracer("shop").start_span("charge").end()

    (agent, model, _), tracer = payments(False, charge), recorder.tracer()
    async with (
        tracer.around("job", link="not a link"),
        agent.run(model, [ai.user_message("Pay")], tracer=tracer) as stream,
    ):
        async for _ in stream:
            pass
    _, own, call, _, turn = recorder.spans()
    assert (own.parent, call.parent, turn.name) == (call.context, turn.context, "invoke_agent job")


async def test_the_usual_settings_export_before_the_request_ends(collector, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-api-key=hush")
    chat = await Chat(client(make_app(*payments()[:2]))).say("Pay")
    await chat.decide(True)
    _, paused, _, _, resumed = exported(collector)
    assert [link.span_id for link in resumed.links] == [paused.span_id]
    assert {(r.path, r.headers["x-api-key"]) for r in collector.requests} == {
        ("/v1/traces", "hush")
    }


async def test_a_stuck_collector_is_waited_for_once(collector, monkeypatch, caplog):
    monkeypatch.setattr(otel, "FLUSH_SECONDS", 0.2)
    collector.gate.clear()
    threads = make_app(*payments(False)[:2]).threads
    for id in "abc":
        assert (await threads.send(ANN, id, "Pay")).text == "All settled."
    assert caplog.text.count("may not have been exported") == 1
    collector.gate.set()
    threads.config.tracer._provider.shutdown()
    assert len(exported(collector)) == 12


@pytest.mark.parametrize("off", [("OTEL_SDK_DISABLED", "TRUE"), ("OTEL_TRACES_EXPORTER", "none")])
async def test_the_usual_switches_turn_it_off(collector, monkeypatch, off):
    monkeypatch.setenv(*off)
    await make_app(*payments()[:2]).threads.send(ANN, "t", "Pay")
    assert collector.requests == []


async def test_a_missing_extra_is_named_and_turns_go_on(collector, monkeypatch):
    monkeypatch.setitem(sys.modules, "opentelemetry.sdk.trace", None)
    app = make_app(*payments()[:2])
    assert "sayso[otel]" in app.missing[0]
    assert (await app.threads.send(ANN, "t", "Pay")).status == "waiting"


IN_A_FRESH_PROCESS = """
import asyncio, sys
import sayso as ai
from tests.support.chat import make_app
from tests.support.payments import payments

def turn():
    asyncio.run(make_app(*payments()[:2]).threads.send(ai.Principal("ann"), "t", "Pay"))

turn()
optional = {"jwt", "cryptography", "mcp", "opentelemetry", "sayso.webhook"}
assert not optional & set(sys.modules), optional & set(sys.modules)

from opentelemetry import trace
from tests.test_otel import Recorder
recorder = Recorder()
trace.set_tracer_provider(recorder.provider)
turn()
print(*[span.name for span in recorder.spans()], sep=",")
"""


def test_nothing_is_imported_until_used_and_a_global_provider_is_enough():
    command = [sys.executable, "-c", IN_A_FRESH_PROCESS]
    env = {**os.environ, "SAYSO_JWT_ISSUER": "", "SAYSO_WEBHOOK_URL": " "}
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert done.stdout.strip() == "chat test,invoke_agent sayso", done.stderr
