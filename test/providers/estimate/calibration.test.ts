import { countTokens as cl100k } from 'gpt-tokenizer/encoding/cl100k_base';
import { countTokens as o200k } from 'gpt-tokenizer/encoding/o200k_base';
import { describe, expect, it } from 'vitest';
import { seededRandom } from '../../../src/simulate/seeded-random.ts';
import { CHAT, chat, meterFor, read, report, SSE_TYPE, sse } from '../calls.ts';
import { KINDS, sampleText } from './sample-texts.ts';

const CHAT_FRAMING_TOKENS = 7;
const IMAGE = { type: 'image_url', image_url: { url: 'https://example.test/cat.png' } };

/** Makes 50 calls of each kind, in turn, and returns each kind's summed estimate over its true count. */
async function ratios(meter, kinds, countTokens, random) {
  const sums = kinds.map(() => ({ estimated: 0, real: 0 }));
  for (let round = 0; round < 50; round++) {
    for (const [index, kind] of kinds.entries()) {
      const text = sampleText(kind, random);
      const real = countTokens(text) + CHAT_FRAMING_TOKENS;
      const metering = meter(CHAT, chat(text));
      sums[index].estimated += metering.estimate.inputTokens;
      sums[index].real += real;
      await report(metering, real);
    }
  }
  return sums.map(({ estimated, real }) => estimated / real);
}

describe.each([
  ['o200k', o200k],
  ['cl100k', cl100k],
])('against the %s tokenizer', (_name, countTokens) => {
  it.each([...KINDS.map((kind) => [[kind]]), [KINDS]])(
    'is within a tenth after 50 calls of %j',
    async (kinds) => {
      for (const seed of [1, 2, 3]) {
        const [meter, random] = [meterFor(), seededRandom(seed)];
        await ratios(meter, kinds, countTokens, random);
        for (const ratio of await ratios(meter, kinds, countTokens, random)) {
          expect(Math.abs(ratio - 1)).toBeLessThan(0.1);
        }
      }
    },
  );

  it('keeps the floor under the true count, even for text that packs well', () => {
    const random = seededRandom(4);
    const runs = [
      'a',
      ' ',
      '=',
      '-=',
      '\n',
      'ha',
      '0',
      'the ',
      '─',
      'ー',
      'information ',
      'INFORMATION ',
      'ありがとうございます',
    ];
    const texts = KINDS.flatMap((kind) => Array.from({ length: 20 }, () => sampleText(kind, random)));
    for (const text of [...texts, ...runs.map((run) => run.repeat(500))]) {
      const { leastInputTokens } = meterFor()(CHAT, chat(text)).estimate;
      expect(leastInputTokens, text.slice(0, 20)).toBeLessThanOrEqual(countTokens(text));
    }
  });
});

describe('input calibration', () => {
  const text = 'The parcel left our warehouse on Tuesday. '.repeat(50);
  const estimate = (meter, body) => meter(CHAT, body).estimate;
  const teach = async (meter, body, promptTokens, times = 20) => {
    for (let call = 0; call < times; call++) await report(meter(CHAT, body), promptTokens);
  };

  it('is kept apart for each model', async () => {
    const meter = meterFor();
    const before = estimate(meter, chat(text)).inputTokens;
    await teach(meter, chat(text), 900);
    expect(estimate(meter, chat(text)).inputTokens / 900).toBeCloseTo(1, 1);
    expect(estimate(meter, chat(text, { model: 'other' })).inputTokens).toBe(before);
  });

  it('learns the price of an image without disturbing that of text', async () => {
    const meter = meterFor();
    await teach(meter, chat(text), 450);
    const before = estimate(meter, chat(text)).inputTokens;
    const withImage = chat([{ type: 'text', text }, IMAGE]);
    await teach(meter, withImage, 450 + 25_000, 50);
    expect(estimate(meter, withImage).inputTokens / 25_450).toBeCloseTo(1, 1);
    expect(estimate(meter, chat(text)).inputTokens).toBe(before);
  });

  it('does not lay search results to the text', async () => {
    const meter = meterFor();
    const before = estimate(meter, chat(text)).inputTokens;
    await teach(meter, chat(text, { tools: [{ type: 'web_search' }] }), 30_000);
    expect(estimate(meter, chat(text)).inputTokens).toBe(before);
  });

  it('shrugs off one absurd report, and never raises the floor', async () => {
    const meter = meterFor();
    const floor = estimate(meter, chat(text)).leastInputTokens;
    await teach(meter, chat(text), 450, 30);
    await teach(meter, chat(text), 900_000_000, 1);
    expect(estimate(meter, chat(text)).inputTokens).toBeLessThan(450 * 1.3);
    await teach(meter, chat(text), 20_000, 100);
    expect(estimate(meter, chat(text)).leastInputTokens).toBeLessThanOrEqual(floor);
  });

  it('learns nothing from a server that reports zeros', async () => {
    const meter = meterFor();
    const before = estimate(meter, chat(text)).inputTokens;
    await teach(meter, chat(text), 0);
    expect(estimate(meter, chat(text)).inputTokens).toBe(before);
  });

  it('forgets the longest unused of a thousand models', async () => {
    const meter = meterFor();
    const before = estimate(meter, chat(text)).inputTokens;
    await teach(meter, chat(text), 900);
    for (let model = 0; model < 1000; model++) await teach(meter, chat('hi', { model: `m${model}` }), 8, 1);
    expect(estimate(meter, chat(text)).inputTokens).toBe(before);
  });

  it('adds the conversation that previous_response_id continues', async () => {
    const meter = meterFor();
    const next = (more) => meter('/v1/responses', { model: 'm', input: 'Go on.', ...more }).estimate;
    const unknown = next({ previous_response_id: 'resp_1' }).inputTokens - next().inputTokens;
    expect(unknown).toBe(1000);
    const response = { id: 'resp_1', usage: { input_tokens: 40_000, output_tokens: 2000 } };
    const first = meter('/v1/responses', { model: 'm', input: text, stream: true });
    await read(first, SSE_TYPE, [sse([{ type: 'response.completed', response }])]);
    expect(next({ previous_response_id: 'resp_1' }).inputTokens - next().inputTokens).toBe(42_000);
    expect(next({ previous_response_id: 'resp_1' }).leastInputTokens).toBeLessThan(10);
  });
});

describe('the output allowance', () => {
  const expected = (meter, more?) => meter(CHAT, chat('hi', more)).estimate.expectedOutputTokens;

  it('starts modest, follows reported output for each choice, and stays under the cap', async () => {
    const meter = meterFor();
    expect([expected(meter), expected(meter, { max_tokens: 20 })]).toEqual([512, 20]);
    await report(meter(CHAT, chat('hi', { n: 2 })), 8, 200);
    await report(meter(CHAT, chat('hi')), 8, 300);
    expect([expected(meter), expected(meter, { n: 3 })]).toEqual([200, 600]);
  });

  it('is not dragged down by calls with a tiny cap', async () => {
    const meter = meterFor();
    await report(meter(CHAT, chat('hi', { max_tokens: 4000 })), 8, 900);
    for (let call = 0; call < 50; call++) await report(meter(CHAT, chat('hi', { max_tokens: 2 })), 8, 1);
    expect(expected(meter, { max_tokens: 4000 })).toBe(900);
  });

  it('learns from a whole stream without usage, but not from a cut one', async () => {
    const meter = meterFor('compatible');
    const pieces = Array(9).fill({ choices: [{ delta: { content: 'one' }, finish_reason: null }] });
    const stream = (events) => read(meter(CHAT, chat('hi', { stream: true })), SSE_TYPE, [sse(events)]);
    await stream(pieces);
    expect(expected(meter)).toBe(512);
    await stream([...pieces, { choices: [{ delta: {}, finish_reason: 'stop' }] }]);
    expect(expected(meter)).toBe(9);
  });
});
