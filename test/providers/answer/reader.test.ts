import { brotliCompressSync, deflateSync, gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { describe, expect, it, vi } from 'vitest';
import { CHAT, chat, cut, JSON_TYPE, meterFor, read, SSE_TYPE, sse } from '../calls.ts';

const NDJSON_TYPE = { 'content-type': 'application/x-ndjson' };
const USAGE = { inputTokens: 100, cacheReadTokens: 60, outputTokens: 25 };
const UNCACHED = { ...USAGE, cacheReadTokens: 0 };
const CHAT_USAGE = {
  prompt_tokens: 100,
  completion_tokens: 25,
  prompt_tokens_details: { cached_tokens: 60 },
};
const RESPONSE_USAGE = { input_tokens: 100, output_tokens: 25, input_tokens_details: { cached_tokens: 60 } };
const CLAUDE_INPUT = { input_tokens: 30, cache_creation_input_tokens: 10, cache_read_input_tokens: 60 };
const GEMINI_USAGE = {
  promptTokenCount: 90,
  toolUsePromptTokenCount: 10,
  cachedContentTokenCount: 60,
  candidatesTokenCount: 5,
  thoughtsTokenCount: 20,
};
const LIE = { prompt_tokens: 1, input_tokens: 1, output_tokens: 1, promptTokenCount: 1 };
/** What a model might write, as text or as a tool's input. */
const DECOY = {
  usage: LIE,
  usageMetadata: LIE,
  eval_count: 1,
  error: { code: 429 },
  message: { usage: LIE },
};
const DECOY_TEXT = `"},"usage":${JSON.stringify(LIE)}}\n\n${sse([DECOY])}\\`;

const json = JSON.stringify;
const delta = (content) => ({ choices: [{ delta: { content } }], usage: null });
const claudeStart = { type: 'message_start', message: { usage: { ...CLAUDE_INPUT, output_tokens: 1 } } };
const claudeDelta = (text) => ({ type: 'content_block_delta', delta: { type: 'text_delta', text } });
const geminiChunks = [
  { candidates: [{ content: { parts: [{ text: DECOY_TEXT }] } }], usageMetadata: { promptTokenCount: 90 } },
  { usageMetadata: GEMINI_USAGE, candidates: [{ content: { parts: [{ functionCall: { args: DECOY } }] } }] },
];
const call = (name = 'openai', stream = true) => meterFor(name)(CHAT, chat('hi', { stream }));
const cuts = fc.array(fc.nat(), { maxLength: 20 });

const ANSWERS = [
  ['chat', 'openai', JSON_TYPE, json({ ...delta(DECOY_TEXT), usage: CHAT_USAGE }, null, 2), USAGE],
  ['usage first', 'compatible', JSON_TYPE, ` \n${json({ usage: CHAT_USAGE, choices: [DECOY] })}`, USAGE],
  ['Responses', 'openai', JSON_TYPE, json({ usage: RESPONSE_USAGE, metadata: DECOY }), USAGE],
  [
    'embeddings',
    'openai',
    JSON_TYPE,
    json({ data: [{ embedding: Array(99).fill(0.5) }], usage: { prompt_tokens: 100 } }),
    { ...UNCACHED, outputTokens: 0 },
  ],
  ['chat stream', 'azure', SSE_TYPE, sse([delta(DECOY_TEXT), { usage: CHAT_USAGE }, '[DONE]']), USAGE],
  [
    'Responses stream',
    'openai',
    SSE_TYPE,
    sse([
      { type: 'response.created', response: { usage: null, error: null } },
      { type: 'response.code_interpreter_call_code.done', code: 'rate_limit_exceeded' },
      { type: 'response.completed', response: { usage: RESPONSE_USAGE, metadata: DECOY } },
    ]),
    USAGE,
  ],
  [
    'message',
    'anthropic',
    JSON_TYPE,
    json({ usage: { ...CLAUDE_INPUT, output_tokens: 25 }, content: [{ type: 'tool_use', input: DECOY }] }),
    USAGE,
  ],
  [
    'message stream',
    'anthropic',
    SSE_TYPE,
    `event: message_start\n${sse([
      claudeStart,
      claudeDelta(DECOY_TEXT),
      { type: 'message_delta', usage: { output_tokens: 9 } },
      {
        type: 'message_delta',
        usage: { input_tokens: 35, cache_read_input_tokens: null, output_tokens: 25 },
      },
    ])}`,
    { ...USAGE, inputTokens: 105 },
  ],
  ['CRLF stream', 'gemini', SSE_TYPE, sse(geminiChunks, '\r\n'), USAGE],
  ['JSON array', 'gemini', JSON_TYPE, json(geminiChunks, null, 2), USAGE],
  [
    'interaction',
    'gemini',
    SSE_TYPE,
    sse([{ interaction: { usage: { total_input_tokens: 100, total_output_tokens: 25 } } }]),
    UNCACHED,
  ],
  ['Groq stream', 'compatible', SSE_TYPE, `: it's "{\n\n${sse([{ x_groq: { usage: CHAT_USAGE } }])}`, USAGE],
  [
    'Ollama stream',
    'compatible',
    NDJSON_TYPE,
    `${json({ message: { content: DECOY_TEXT } })}\n${json({ prompt_eval_count: 100, eval_count: 25 })}\n`,
    UNCACHED,
  ],
];

describe.each(ANSWERS)('%s from %s', (_what, name, headers, wire, usage) => {
  const metering = () => call(name, headers !== JSON_TYPE || wire.startsWith('['));

  it('gives its usage and passes unchanged, however it is split', async () => {
    const expected = { usage, failures: [], forwarded: Buffer.from(wire) };
    expect(await read(metering(), headers, cut(wire, [...Buffer.from(wire).keys()]))).toEqual(expected);
    const property = fc.asyncProperty(cuts, async (at) => {
      expect(await read(metering(), headers, cut(wire, at))).toEqual(expected);
    });
    await fc.assert(property, { seed: 1, numRuns: 30 });
  });

  it.each([
    ['gzip', gzipSync],
    ['deflate', deflateSync],
    ['br', brotliCompressSync],
  ])('does so in %s', async (encoding, compress) => {
    const bytes = compress(wire);
    const result = await read(metering(), { ...headers, 'content-encoding': encoding }, cut(bytes, [1, 40]));
    expect(result).toEqual({ usage, failures: [], forwarded: bytes });
  });

  it('survives corruption', async () => {
    const edits = fc.array(fc.tuple(fc.nat(), fc.constantFrom(...Buffer.from('{}[]":,\\\n-9e\xff'))));
    const property = fc.asyncProperty(edits, cuts, fc.boolean(), async (changes, at, zipped) => {
      const bytes = zipped ? gzipSync(wire) : Buffer.from(wire);
      for (const [position, byte] of changes) bytes[position % bytes.length] = byte;
      const encoding = { 'content-encoding': zipped ? 'gzip' : undefined };
      const result = await read(metering(), { ...headers, ...encoding }, cut(bytes, at));
      expect(result.forwarded.equals(bytes)).toBe(true);
      expect(Object.values(result.usage ?? {}).every((n) => Number.isInteger(n) && n >= 0)).toBe(true);
    });
    await fc.assert(property, { seed: 2, numRuns: 60 });
  });
});

describe('an answer without usage', () => {
  const estimated = call().estimate.inputTokens;

  it('is unknown when it is not a stream, whatever the model wrote', async () => {
    const wire = json({ content: [{ type: 'tool_use', input: DECOY }, { text: DECOY_TEXT }] });
    expect(await read(call('anthropic', false), JSON_TYPE, [wire])).toMatchObject({
      usage: undefined,
      failures: [],
    });
  });

  it.each([{ 'content-type': 'audio/mpeg' }, { 'content-encoding': 'compress' }])(
    'is unknown for %j',
    async (headers) => {
      expect((await read(call(), headers, [json({ usage: CHAT_USAGE })])).usage).toBeUndefined();
    },
  );

  it('is estimated from the text of a cut stream', async () => {
    const wire = `${sse([delta(''), ...Array(30).fill(delta('four of these to'))])}data: {"choi`;
    const { usage } = await read(call(), SSE_TYPE, [wire]);
    expect(usage).toEqual({ inputTokens: estimated, cacheReadTokens: 0, outputTokens: 120 });
  });

  it('keeps the input that a cut Anthropic stream reported', async () => {
    const wire = sse([claudeStart, ...Array(6).fill(claudeDelta('four of these to'))]);
    expect((await read(call('anthropic'), SSE_TYPE, [wire])).usage).toEqual(USAGE);
  });

  it('does not count twice the text that a Responses stream repeats', async () => {
    const wire = sse([{ delta: 'four of these to' }, { text: 'four of these to' }]);
    expect((await read(call(), SSE_TYPE, [wire])).usage.outputTokens).toBe(4);
  });

  it('is estimated from a cut compressed stream', async () => {
    const bytes = gzipSync(sse(Array(30).fill(delta('one')))).subarray(0, -8);
    const { usage } = await read(call(), { ...SSE_TYPE, 'content-encoding': 'gzip' }, [bytes]);
    expect(usage.outputTokens).toBe(30);
  });

  it('is all that fetching a stored answer gives', async () => {
    const fetching = meterFor()('/v1/responses/resp_1', undefined, { method: 'GET' });
    expect((await read(fetching, JSON_TYPE, [json({ usage: RESPONSE_USAGE })])).usage).toBeUndefined();
  });
});

describe('an error inside a 200', () => {
  const limited = { code: 'rate_limit_exceeded', message: 'Please try again in 2s.' };

  it.each([
    ['openai', { error: limited }, 'rateLimited', 2000],
    ['openai', { type: 'error', ...limited }, 'rateLimited', 2000],
    ['azure', { type: 'response.failed', response: { error: limited } }, 'rateLimited', 2000],
    ['anthropic', { type: 'error', error: { type: 'overloaded_error' } }, 'overloaded', undefined],
    ['anthropic', { type: 'error', error: { type: 'rate_limit_error' } }, 'rateLimited', undefined],
    ['gemini', { error: { code: 429, status: 'RESOURCE_EXHAUSTED' } }, 'rateLimited', undefined],
    ['compatible', { ...delta(''), error: { code: 429 } }, 'rateLimited', undefined],
  ])('from %s is passed on and reported once: %j', async (name, event, kind, retryAfterMs) => {
    const wire = sse([event, event]);
    expect(await read(call(name), SSE_TYPE, cut(wire, [20, 21]))).toEqual({
      failures: [{ kind, retryAfterMs, unit: undefined }],
      forwarded: Buffer.from(wire),
      usage: { inputTokens: 0, cacheReadTokens: 0, outputTokens: 0 },
    });
  });

  it.each([{ code: 'server_error' }, { code: 429, type: 'insufficient_quota' }])(
    'is not %j',
    async (error) => {
      expect((await read(call(), SSE_TYPE, [sse([{ error }])])).failures).toEqual([]);
    },
  );
});

describe('cost', () => {
  const vectors = Array.from({ length: 100 }, (_, row) => ({
    embedding: Array.from({ length: 1024 }, (_, column) => Math.sin(row * 1024 + column)),
  }));
  const embeddings = json({ data: vectors, usage: CHAT_USAGE });
  const GZIP = { ...JSON_TYPE, 'content-encoding': 'gzip' };

  it.each([
    ['a 2 MB answer', JSON_TYPE, embeddings],
    ['a gzipped one', GZIP, gzipSync(embeddings)],
    ['one that is small only when gzipped', GZIP, gzipSync(json({ a: ' '.repeat(1e6), usage: CHAT_USAGE }))],
    ['a long stream', SSE_TYPE, sse([...Array(1000).fill(delta('usage')), { usage: CHAT_USAGE }])],
  ])('of %s is the parsing of its usage alone', async (_what, headers, wire) => {
    const parse = vi.spyOn(JSON, 'parse');
    const { usage } = await read(call(), headers, cut(wire, [65_536, 131_072, 700_000]));
    const parsed = parse.mock.calls.map(([text]) => text);
    parse.mockRestore();
    expect(usage).toEqual(USAGE);
    expect(parsed).toEqual([json(CHAT_USAGE)]);
  });

  it('of a compression bomb is bounded: reading stops, forwarding does not', async () => {
    const blanks = gzipSync(Buffer.alloc(2 ** 24, ' '));
    const chunks = [...Array(64).fill(blanks), gzipSync(json({ usage: CHAT_USAGE }))];
    const { usage, forwarded } = await read(call('openai', false), GZIP, chunks);
    expect(usage).toBeUndefined();
    expect(forwarded.equals(Buffer.concat(chunks))).toBe(true);
    expect((await read(call('openai', false), GZIP, chunks.slice(-3))).usage).toEqual(USAGE);
  });
});
