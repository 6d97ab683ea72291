import { describe, expect, it } from 'vitest';
import { chatAnswer } from '../support/upstream.ts';
import { answerAll, type CallOptions, chat, delta, openai, RATE_LIMITED, setUp } from './client.ts';

/** The period outlasts any test; `shutdown` is what releases the calls. */
const debounce = (more = '') =>
  `rules: [{ name: edits, debounce: { key: 'headers["x-ticket-id"]', period: 1h, ${more} } }]\ntimeouts: { shutdown: 1m }`;

async function setUpEdits(calls: CallOptions[], yaml = debounce(), options = {}) {
  const parts = await setUp(yaml, options);
  const callers = [];
  for (const call of calls) {
    const before = parts.proxy.snapshot().heldBytes + (await parts.ended('superseded'));
    const merges = await parts.proxy.metric('headgate_rule_actions_total');
    callers.push(parts.open({ ...call, headers: { 'x-ticket-id': '7', ...call.headers } }));
    const changed = async () =>
      parts.proxy.snapshot().heldBytes + (await parts.ended('superseded')) !== before ||
      (await parts.proxy.metric('headgate_rule_actions_total')) !== merges;
    await expect.poll(changed).toBe(true);
  }
  return { ...parts, callers, release: () => void parts.proxy.shutdown() };
}

const edits = (count: number, extra = {}) =>
  Array.from({ length: count }, (_, n) => ({ body: chat(`edit ${n}`, extra) }));

describe('a debounced answer', () => {
  it("is the last call's, and goes to every caller", async () => {
    const { upstream, callers, release } = await setUpEdits(edits(12), debounce(), answerAll);
    release();
    for (const caller of callers) {
      const answer = await caller.answer();
      expect([answer.json(), answer.headers['x-headgate-merged']]).toEqual([chatAnswer(), '12']);
    }
    expect(upstream.calls.map((call) => call.json())).toEqual([chat('edit 11')]);
  });

  it('streams to those who stay after the winner leaves', async () => {
    const { upstream, callers, release } = await setUpEdits(edits(3, { stream: true }));
    release();
    const got = await upstream.next();
    got.stream(delta('a'));
    await callers[2].head;
    callers[2].leave();
    const answers = Promise.all([callers[0].answer(), callers[1].answer()]);
    got.stream(delta('b'), '[DONE]').end();
    for (const { text } of await answers) expect(text).toMatch(/"a".*"b".*\[DONE\]/s);
  });

  it('is cancelled when the last caller leaves', async () => {
    const { upstream, callers, release } = await setUpEdits(edits(2));
    release();
    const got = await upstream.next();
    for (const caller of callers) caller.leave();
    await got.closed;
    expect(got.response.writableEnded).toBe(false);
  });

  it('is not held up by a caller who stops reading, who is cut off', async () => {
    const size = 64 << 20;
    const answer = (call) => call.reply(200, Buffer.alloc(size), { 'content-type': 'audio/mpeg' });
    const { callers, release } = await setUpEdits(edits(2), debounce(), {
      answer,
      timings: { stallMs: 600_000 },
    });
    release();
    expect((await callers[0].answer()).bytes.length).toBe(size);
    await expect(callers[1].answer()).rejects.toThrow();
  });

  it("is the provider's last refusal for all when attempts run out", async () => {
    const answer = (call) => call.reply(429, RATE_LIMITED);
    const { callers, release } = await setUpEdits(
      edits(2),
      openai('retry: { maxAttempts: 1 }') + debounce(),
      { answer },
    );
    release();
    for (const caller of callers) expect((await caller.answer()).json()).toEqual(RATE_LIMITED);
  });

  it('is a 410 for replaced callers when the rule says so', async () => {
    const { callers } = await setUpEdits(edits(2), debounce('superseded: reject'));
    expect(await callers[0].answer()).toMatchObject({
      status: 410,
      headers: { 'x-headgate-error': 'superseded', 'x-should-retry': 'false' },
    });
  });
});

describe('calls with one debounce key', () => {
  const callsMade = async (calls: CallOptions[]) => {
    const { upstream, callers, release } = await setUpEdits(calls, debounce(), answerAll);
    release();
    await Promise.all(callers.map((caller) => caller.answer()));
    return upstream.calls.length;
  };

  it.each<[string, CallOptions]>([
    ['credential', { headers: { authorization: 'Bearer sk-other' } }],
    ["gateway's credential", { headers: { 'cf-aig-authorization': 'Bearer other' } }],
    ['organisation', { headers: { 'openai-organization': 'org-2' } }],
    ['project', { headers: { 'openai-project': 'p2' } }],
    ['tenant', { headers: { 'x-tenant-id': 't2' } }],
    ['user header', { headers: { 'x-user-id': 'u2' } }],
    ['user field', { body: chat('hi', { user: 'u2' }) }],
    ['path', { path: '/v1/responses' }],
    ['query', { path: '/v1/chat/completions?api-version=2' }],
    ['method', { method: 'PUT' }],
    ['model', { body: chat('hi', { model: 'gpt-5' }) }],
    ['stream mode', { body: chat('hi', { stream: true }) }],
    ['request for usage', { body: chat('hi', { stream_options: { include_usage: true } }) }],
    ['tools', { body: chat('hi', { tools: [{ type: 'function', function: { name: 'f' } }] }) }],
    ['response format', { body: chat('hi', { response_format: { type: 'json_object' } }) }],
    ['accepted encoding', { headers: { 'accept-encoding': 'gzip' } }],
    ['API version', { headers: { 'anthropic-version': '2026-10-21' } }],
  ])('stay apart when the %s differs', async (_what, other) => {
    expect(await callsMade([{}, other])).toBe(2);
  });

  it('stay apart when their bodies differ and cannot be read', async () => {
    expect(await callsMade([{ body: 'model=a' }, { body: 'model=b' }])).toBe(2);
  });

  it('merge when only tracing and retry headers differ', async () => {
    const headers = {
      traceparent: '00-1-2-01',
      'x-request-id': 'r2',
      'idempotency-key': 'k',
      'x-stainless-retry-count': '0',
    };
    expect(await callsMade([{}, { headers }])).toBe(1);
  });
});
