// Real clients under remote control: one JSON command a line in, one JSON answer a line out.
import { createInterface } from "node:readline";
import { setImmediate as tick, setTimeout as sleep } from "node:timers/promises";

const MAX_REQUESTS = 25;

/** The state that `useChat` keeps for React. */
class State {
  status = "ready";
  error = undefined;
  constructor(messages) {
    this.messages = messages;
  }
  pushMessage = (message) => (this.messages = [...this.messages, this.snapshot(message)]);
  popMessage = () => (this.messages = this.messages.slice(0, -1));
  replaceMessage = (at, message) => (this.messages = this.messages.with(at, this.snapshot(message)));
  snapshot = (value) => structuredClone(value);
}

const chats = [];

async function open({ version, url, token, id, messages, when }) {
  const ai = await import(version);
  const predicates = {
    approvals: ai.lastAssistantMessageIsCompleteWithApprovalResponses,
    tools: ai.lastAssistantMessageIsCompleteWithToolCalls,
    decided: ({ messages }) => messages.at(-1).parts.some((p) => p.state === "approval-responded"),
    continue: ({ messages }) => messages.at(-1)?.metadata?.continue === true,
  };
  const seen = { requests: 0, toolCalls: [] };
  const chat = new (class extends ai.AbstractChat {})({
    id,
    state: new State(messages),
    transport: new ai.DefaultChatTransport({
      api: `${url}/api/chat`,
      headers: { authorization: `Bearer ${token}` },
      fetch: (...request) => {
        if (++seen.requests > MAX_REQUESTS) throw new Error("The client is looping.");
        return fetch(...request);
      },
    }),
    sendAutomaticallyWhen: (options) => when.some((name) => predicates[name](options)),
    onToolCall: ({ toolCall }) => void seen.toolCalls.push(toolCall.toolName),
  });
  return chats.push({ chat, seen }) - 1;
}

/** Call a method of a chat, and wait until the chat is at rest or shows `until`. */
async function act({ handle, method, argument, until }) {
  const { chat, seen } = chats[handle];
  const called = method && chat[method](argument ?? undefined);
  if (until) {
    while (!JSON.stringify(chat.messages.slice(1)).includes(until) && !chat.error) await sleep(2);
  } else {
    await called;
    // An automatic request begins a few turns of the event loop after the last one ended.
    for (let quiet = 0; quiet < 5; quiet++) {
      await tick();
      if (["submitted", "streaming"].includes(chat.status)) quiet = await sleep(2, -1);
    }
  }
  return { messages: chat.messages, error: chat.error?.message ?? null, ...seen };
}

async function validate({ version, messages }) {
  return (await import(version)).validateUIMessages({ messages });
}

async function sdk(url, token, options) {
  const { default: OpenAI } = await import("openai");
  return new OpenAI({ baseURL: `${url}/v1`, apiKey: token, ...options }).chat.completions;
}

async function complete({ url, token, options, stream, body }) {
  const completions = await sdk(url, token, options);
  if (!stream) return completions.create(body);
  const streamed = completions.stream({ ...body, stream_options: { include_usage: true } });
  return streamed.finalChatCompletion();
}

/** `runTools`, with a function for each of `answers` that always gives that answer. */
async function runTools({ url, token, stream, body, answers }) {
  const tools = Object.entries(answers).map(([name, answer]) => ({
    type: "function",
    function: { name, description: name, parameters: { type: "object" }, function: () => answer },
  }));
  const runner = (await sdk(url, token)).runTools({ ...body, tools, stream });
  return { content: await runner.finalContent(), requests: runner.allChatCompletions().length };
}

const commands = { open, act, validate, complete, runTools };

for await (const line of createInterface({ input: process.stdin })) {
  const { command, ...given } = JSON.parse(line);
  const answer = await commands[command](given).then(
    (value) => ({ value }),
    ({ message, status, code }) => ({ error: { message, status, code } }),
  );
  console.log(JSON.stringify(answer));
}
