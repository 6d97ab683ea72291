import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { CHAT, chat, cut, meterFor, read, SSE_TYPE, sse } from '../calls.ts';

const usage = { prompt_tokens: 9, completion_tokens: 4 };
const USAGE_CHUNK = { id: 'c', choices: [], usage };
const delta = (content) => ({ choices: [{ delta: { content } }], usage: null });
const OTHERS = [
  delta('héllo'),
  delta(sse([USAGE_CHUNK])),
  delta('long '.repeat(2000)),
  { choices: [], prompt_filter_results: [{ prompt_index: 0 }], usage: null },
  { choices: [{ delta: {}, finish_reason: 'stop' }], usage },
  { choices: [{ delta: { choices: [] } }], usage },
];

function asked(more = {}) {
  const body = chat('hi', { stream: true, ...more });
  const metering = meterFor()(CHAT, body);
  metering.askForUsage(Buffer.from(JSON.stringify(body)));
  return metering;
}

describe('the usage chunk', () => {
  it('is the only thing withheld, however the stream is split', async () => {
    const events = fc.array(fc.constantFrom(...OTHERS), { maxLength: 5 });
    const cuts = fc.array(fc.nat(), { maxLength: 40 });
    const property = fc.asyncProperty(
      events,
      fc.constantFrom('\n', '\r\n'),
      cuts,
      async (before, newline, at) => {
        const wire = sse([...before, USAGE_CHUNK, '[DONE]'], newline);
        const result = await read(asked(), SSE_TYPE, cut(wire, at));
        expect(result.forwarded.toString()).toBe(sse([...before, '[DONE]'], newline));
        expect(result.usage).toEqual({ inputTokens: 9, cacheReadTokens: 0, outputTokens: 4 });
      },
    );
    await fc.assert(property, { seed: 1, numRuns: 500 });
  });

  it('reaches a caller who asked for it', async () => {
    const wire = sse([USAGE_CHUNK, '[DONE]']);
    const result = await read(asked({ stream_options: { include_usage: true } }), SSE_TYPE, [wire]);
    expect(result.forwarded.toString()).toBe(wire);
  });

  it('holds back no other event, and copies none', () => {
    const reader = asked().readAnswer(SSE_TYPE, () => {});
    const event = Buffer.from(sse([delta('a')]));
    expect(reader.pass(event)).toBe(event);
    for (const other of OTHERS) {
      expect(reader.pass(Buffer.from(sse([other]))).toString()).toBe(sse([other]));
    }
    expect(reader.pass(Buffer.from(`${event}data: {"cho`)).toString()).toBe(event.toString());
    expect(reader.flush().toString()).toBe('data: {"cho');
  });

  it('holds at most 8 KiB of a line that never ends', () => {
    const reader = asked().readAnswer(SSE_TYPE, () => {});
    let heldBytes = 0;
    for (const text of ['data: {"choices":[],"usage":{"a":"', ...Array(2000).fill('x'.repeat(1000))]) {
      heldBytes += text.length - (reader.pass(Buffer.from(text))?.length ?? 0);
      expect(heldBytes).toBeLessThanOrEqual(8192);
    }
    expect(heldBytes).toBe(0);
  });
});
