"""OpenTelemetry spans for turns, model steps and tools, by the GenAI semantic conventions."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager
from contextvars import Context
from importlib import import_module
from typing import TYPE_CHECKING, Any, cast

from pydantic_core import from_json, to_json

from sayso import invocation
from sayso.data import MAX_DEPTH
from sayso.errors import MissingSettingError, SaysoError, logger
from sayso.messages import Message, ToolCallPart, ToolResult
from sayso.settings import text
from sayso.tracing import Span, Tracer

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import ReadableSpan
    from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

_NO_EXTRA = "Tracing needs the extra sayso[otel]. Install it."

try:
    from opentelemetry import trace
    from opentelemetry.context import attach
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
except ImportError:
    raise MissingSettingError(_NO_EXTRA) from None

#: How long a turn's invocation waits for its spans to be exported.
FLUSH_SECONDS = 2.0
MAX_CONTENT_CHARACTERS = 32_000

_PROVIDERS = {"bedrock": "aws.bedrock"}
_FINISH_REASONS = {"tool-calls": "tool_call", "content-filter": "content_filter"}
_USAGE = {
    "input_tokens": "gen_ai.usage.input_tokens",
    "output_tokens": "gen_ai.usage.output_tokens",
    "cached_tokens": "gen_ai.usage.cache_read.input_tokens",
    "cache_write_tokens": "gen_ai.usage.cache_creation.input_tokens",
    "reasoning_tokens": "gen_ai.usage.reasoning.output_tokens",
}
_W3C = TraceContextTextMapPropagator()


class OtelTracer(Tracer):
    """Spans go to `provider`, else to the global one, else to where the OTEL_* settings say.

    With `content`, they hold the model's answers and the tools' arguments and results.
    """

    def __init__(
        self, provider: trace.TracerProvider | None = None, *, content: bool | None = None
    ) -> None:
        self._provider = provider or global_provider() or _provider_from_settings()
        self._tracer = self._provider.get_tracer("sayso")
        wanted = (text("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT") or "").lower()
        by_setting = wanted in ("true", "span_only", "span_and_event")
        self._content = by_setting if content is None else content
        # Exporting blocks, and can't be interrupted.
        self._flusher = ThreadPoolExecutor(1, thread_name_prefix="sayso-otel")
        self._overdue: Future[object] | None = None

    @asynccontextmanager
    async def around(
        self, name: str, *, thread_id: str = "", link: str | None = None
    ) -> AsyncIterator[Span]:
        """For a bare `agent.run`: one span over its steps and calls, flushed at the end."""
        try:
            with self.turn(name, thread_id, link) as span:
                yield span
        finally:
            await self.flush()

    def context(self) -> Context:
        span, context = trace.get_current_span(), Context()
        # Built inside the empty context, so that the caller's baggage is left behind.
        context.run(lambda: attach(trace.set_span_in_context(span)))
        return context

    def turn(self, app: str, thread_id: str, link: str | None) -> AbstractContextManager[Span]:
        attributes = {"gen_ai.agent.name": app, "gen_ai.conversation.id": thread_id}
        earlier = trace.get_current_span(_W3C.extract({"traceparent": link or ""}))
        links = [trace.Link(context)] if (context := earlier.get_span_context()).is_valid else []
        return self._span("invoke_agent", app, attributes, links=links)

    def step(self, model_id: str) -> AbstractContextManager[Span]:
        model = _model(model_id)
        return self._span("chat", model["gen_ai.request.model"], model, trace.SpanKind.CLIENT)

    def call(self, call: ToolCallPart) -> AbstractContextManager[Span]:
        attributes = {
            "gen_ai.tool.name": call.name,
            "gen_ai.tool.call.id": call.id,
            "gen_ai.tool.type": "function",
            **(_content("gen_ai.tool.call.arguments", call.args) if self._content else {}),
        }
        return self._span("execute_tool", call.name, attributes)

    async def flush(self) -> None:
        force_flush = getattr(self._provider, "force_flush", None)
        # If an earlier export is still stuck, this one would only wait behind it.
        if force_flush is None or (self._overdue and not self._overdue.done()):
            return
        deadline, called = asyncio.get_running_loop().time() + FLUSH_SECONDS, invocation.current()
        if called and called.deadline:
            deadline = min(deadline, called.deadline - called.reserve / 2)
        flushing = self._flusher.submit(force_flush)
        try:
            async with asyncio.timeout_at(deadline):
                await asyncio.wrap_future(flushing)
        except Exception as error:
            self._overdue = flushing if flushing.running() else self._overdue
            logger.warning("This turn's spans may not have been exported: %r", error)

    @contextmanager
    def _span(
        self,
        operation: str,
        subject: str,
        attributes: Mapping[str, Any],
        kind: trace.SpanKind = trace.SpanKind.INTERNAL,
        links: Sequence[trace.Link] = (),
    ) -> Iterator[Span]:
        with self._tracer.start_as_current_span(
            f"{operation} {subject}",
            kind=kind,
            attributes=_non_empty({"gen_ai.operation.name": operation, **attributes}),
            links=links,
            # An exception's text may quote the conversation.
            record_exception=False,
            set_status_on_exception=False,
        ) as started:
            span = OtelSpan(started, self._content)
            try:
                yield span
            except Exception as error:
                span.fail(error.code if isinstance(error, SaysoError) else type(error).__name__)
                raise


class OtelSpan(Span):
    def __init__(self, span: trace.Span, content: bool) -> None:
        self._span = span
        self._content = content

    def link(self) -> str | None:
        carrier: dict[str, str] = {}
        _W3C.inject(carrier, trace.set_span_in_context(self._span))
        return carrier.get("traceparent")

    def step_ended(self, step: Message) -> None:
        reason = _FINISH_REASONS.get(step.finish_reason or "", step.finish_reason or "stop")
        self._span.set_attribute("gen_ai.response.finish_reasons", [reason])
        if step.usage:
            self._span.set_attributes(_usage(dict(step.usage)))
        if self._content:
            answer = {"role": "assistant", "finish_reason": reason, "parts": _parts(step)}
            self._span.set_attributes(_content("gen_ai.output.messages", [answer]))

    def call_ended(self, result: ToolResult) -> None:
        if result.status != "ok":
            self.fail("outcome_unknown" if result.status == "unknown" else "tool_error")
        if self._content:
            self._span.set_attributes(_content("gen_ai.tool.call.result", result.output))

    def turn_ended(self, summary: Mapping[str, Any]) -> None:
        attributes = {f"sayso.{key}": summary[key] for key in ("outcome", "tenant", "message_id")}
        attributes |= _model(summary["model"]) | _usage(summary["usage"])
        self._span.set_attributes(_non_empty(attributes))
        if summary["error"]:
            self.fail(summary["error"])

    def fail(self, kind: str) -> None:
        self._span.set_attribute("error.type", kind)
        self._span.set_status(trace.StatusCode.ERROR)


def global_provider() -> trace.TracerProvider | None:
    """The provider that the deployer or their instrumentation has set up, if any."""
    provider = trace.get_tracer_provider()
    is_unset = isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider)
    return None if is_unset else provider


def _provider_from_settings() -> trace.TracerProvider:
    """A provider for Sayso alone, so that the deployer can still set the global one."""
    try:
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        import_module("opentelemetry.exporter.otlp.proto.http")
    except ImportError:
        raise MissingSettingError(_NO_EXTRA) from None
    protocol = text("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or text("OTEL_EXPORTER_OTLP_PROTOCOL")
    if (protocol or "").lower() == "grpc":
        raise MissingSettingError(
            "Sayso exports spans over HTTP. Set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf, or set "
            "up a tracer provider of your own before create_app."
        )
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(cast("SpanExporter", _LazyExporter())))
    return provider


class _LazyExporter:
    """The OTLP exporter, which is slow to import, built only once there is something to export.

    That is in the exporting thread, and after the first turn has answered.
    """

    _exporter: "SpanExporter | None" = None

    def export(self, spans: Sequence["ReadableSpan"]) -> "SpanExportResult":
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

        self._exporter = self._exporter or OTLPSpanExporter()
        return self._exporter.export(spans)

    def shutdown(self) -> None:
        if self._exporter:
            self._exporter.shutdown()


def _model(model_id: str) -> dict[str, str]:
    provider, _, name = model_id.partition(":")
    return {
        "gen_ai.provider.name": _PROVIDERS.get(provider, provider),
        "gen_ai.request.model": name or provider,
    }


def _usage(usage: Mapping[str, int]) -> dict[str, int]:
    return {attribute: usage.get(name, 0) for name, attribute in _USAGE.items()}


def _parts(step: Message) -> list[dict[str, Any]]:
    said = [{"type": "text", "content": step.text}] if step.text else []
    calls = [
        {"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.args}
        for call in step.calls
    ]
    return [*said, *calls]


def _content(attribute: str, value: Any) -> dict[str, Any]:
    """The attribute as JSON. A long one is cut, and its open strings and brackets closed."""
    whole = to_json(value).decode()
    if len(whole) <= MAX_CONTENT_CHARACTERS:
        return {attribute: whole}
    start = whole[: MAX_CONTENT_CHARACTERS - 2 * MAX_DEPTH]  # The rest is room to close them.
    kept = from_json(start, allow_partial="trailing-strings")
    return {attribute: to_json(kept).decode(), "sayso.content_cut": True}


def _non_empty(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value not in (None, "")}
