import { AZURE_CHAT, CHAT, GENERATE_CONTENT, MESSAGES, RESPONSES } from './endpoints.ts';
import { chatRequest } from './sizes.ts';
import { NON_LATIN, prose } from './text.ts';
import { type Workload, workload } from './workload.ts';

const X_RATELIMIT = {
  'x-ratelimit-limit-requests': '60000000',
  'x-ratelimit-remaining-requests': '59999999',
  'x-ratelimit-reset-requests': '1ms',
  'x-ratelimit-limit-tokens': '1000000000000',
  'x-ratelimit-remaining-tokens': '999999999000',
  'x-ratelimit-reset-tokens': '1ms',
};

const ANTHROPIC_RATELIMIT = Object.fromEntries(
  Object.entries({ requests: 60e6, tokens: 2e12, 'input-tokens': 1e12, 'output-tokens': 1e12 }).flatMap(
    ([unit, limit]) => [
      [`anthropic-ratelimit-${unit}-limit`, `${limit}`],
      [`anthropic-ratelimit-${unit}-remaining`, `${limit - 1}`],
      // The mock fills in the present time.
      [`anthropic-ratelimit-${unit}-reset`, '$time_iso8601'],
    ],
  ),
);

function times<Item>(count: number, make: (index: number) => Item): Item[] {
  return Array.from({ length: count }, (_, index) => make(index));
}

function chat<Message>(count: number, message: (fromUser: boolean, text: string) => Message): Message[] {
  return times(count, (index) => message(index % 2 === 0, prose(60 + ((index * 37) % 200))));
}

function tool(index: number, schemaKey = 'parameters'): Record<string, unknown> {
  const properties = times(6, (field) => [
    `field_${field}`,
    { type: 'string', description: prose(40 + field) },
  ]);
  const schema = { type: 'object', properties: Object.fromEntries(properties), required: ['field_0'] };
  return { name: `tool_${index}`, description: prose(120 + index), [schemaKey]: schema };
}

function toolRound(index: number): unknown[] {
  const id = `toolu_${index}`;
  const use = { type: 'tool_use', id, name: `tool_${index % 20}`, input: { field_0: prose(30) } };
  return [
    { role: 'assistant', content: [{ type: 'text', text: prose(100 + index) }, use] },
    { role: 'user', content: [{ type: 'tool_result', tool_use_id: id, content: prose(600 + index) }] },
  ];
}

/** Each is addressed to the upstream that is named after its provider, and answered with its limit headers. */
export function shapedCalls(): Workload[] {
  const message = (fromUser: boolean, content: string) => ({
    role: fromUser ? 'user' : 'assistant',
    content,
  });
  const claude = { model: 'claude-sonnet-4-5', max_tokens: 1024 };
  const calls = [
    workload('OpenAI, short', CHAT, chatRequest(prose(860))),
    workload('OpenAI, 400 messages', CHAT, { model: 'gpt-4o', messages: chat(401, message) }),
    workload('OpenAI, non-Latin', CHAT, chatRequest(prose(30e3, NON_LATIN))),
    workload('Responses, 40 tools', RESPONSES, {
      model: 'gpt-4o',
      input: chat(9, message),
      tools: times(40, (index) => ({ type: 'function', ...tool(index) })),
    }),
    workload('Azure, 20 messages', AZURE_CHAT, { max_tokens: 512, messages: chat(21, message) }),
    workload('Anthropic, short', MESSAGES, { ...claude, messages: [message(true, prose(900))] }),
    workload('Anthropic, 60 tool calls', MESSAGES, {
      ...claude,
      system: [{ type: 'text', text: prose(4000), cache_control: { type: 'ephemeral' } }],
      tools: times(20, (index) => tool(index, 'input_schema')),
      messages: [message(true, prose(300)), ...times(60, toolRound).flat()],
    }),
    workload('Gemini, 100 turns', GENERATE_CONTENT, {
      contents: chat(101, (fromUser, text) => ({ role: fromUser ? 'user' : 'model', parts: [{ text }] })),
      tools: [{ functionDeclarations: times(5, tool) }],
      generationConfig: { maxOutputTokens: 512 },
    }),
  ];
  const limitHeaders: Record<string, Record<string, string>> = {
    openai: X_RATELIMIT,
    azure: X_RATELIMIT,
    anthropic: ANTHROPIC_RATELIMIT,
  };
  return calls.map((call) => ({
    ...call,
    path: `/${call.provider}${call.path}`,
    answerHeaders: limitHeaders[call.provider] ?? {},
  }));
}
