import { gzipSync } from 'node:zlib';
import OpenAI from 'openai';
import { describe, expect, it } from 'vitest';
import { chatAnswer, startUpstream } from '../support/upstream.ts';
import { chat, ONE_AT_A_TIME, openai, RATE_LIMITED, setUp } from './client.ts';

const SOON = { 'retry-after-ms': '10' };
const error = (code: string, message = '') => ({ error: { code, type: 'tokens', message } });

describe('a call is sent again', () => {
  it.each([429, 503, 529])('after a %i, of which the caller sees nothing', async (status) => {
    const { upstream, open } = await setUp(openai());
    const call = open();
    const first = await upstream.next();
    first.reply(status, RATE_LIMITED, { ...SOON, 'x-first': '1' });
    const second = await upstream.next();
    expect([second.body, second.headers]).toEqual([first.body, first.headers]);
    second.reply();
    const answer = await call.answer();
    expect(answer.json()).toEqual(chatAnswer());
    expect(answer.headers['x-headgate-attempts']).toBe('2');
    expect(answer.headers).not.toHaveProperty('x-first');
  });

  it('no sooner than the provider asked, holding no slot meanwhile', async () => {
    const { upstream, proxy, open } = await setUp(openai() + ONE_AT_A_TIME);
    open();
    const first = await upstream.next();
    const refusedMs = performance.now();
    first.reply(429, RATE_LIMITED, { 'retry-after': '2' });
    await proxy.until({ inFlight: 0, waiting: 1 });
    expect((await upstream.next()).atMs - refusedMs).toBeGreaterThanOrEqual(2000);
  });

  it('after a failed connect', async () => {
    const { upstream, proxy, open } = await setUp(openai());
    await upstream.close();
    const call = open();
    await expect.poll(() => proxy.logs.join()).toContain('ECONNREFUSED');
    await startUpstream({ port: upstream.port, answer: (got) => got.reply() });
    expect((await call.answer()).status).toBe(200);
  });

  it('when the body of a 503 breaks off', async () => {
    const { upstream, open } = await setUp(openai());
    const call = open();
    (await upstream.next()).request.socket.end('HTTP/1.1 503 Busy\r\ncontent-length: 99\r\n\r\n{');
    (await upstream.next()).reply();
    expect((await call.answer()).status).toBe(200);
  });

  it('when "Request too large" asks for less than the limit', async () => {
    const { upstream, open } = await setUp(openai());
    const call = open();
    const message = 'Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 2000.';
    (await upstream.next()).reply(429, error('rate_limit_exceeded', message), SOON);
    (await upstream.next()).reply();
    expect((await call.answer()).status).toBe(200);
  });
});

describe('a call is not sent again', () => {
  it.each([
    ['a billing 429', 429, Buffer.from(JSON.stringify(error('insufficient_quota'))), {}],
    [
      'a compressed billing 429',
      429,
      gzipSync(JSON.stringify(error('insufficient_quota'))),
      { 'content-encoding': 'gzip' },
    ],
    ['a 500', 500, Buffer.from('oops'), {}],
    ['a 503 too long to hold', 503, Buffer.alloc(2 << 20, 'x'), {}],
  ])('after %s, which the caller gets whole', async (_kind, status, body, headers) => {
    const { upstream, send, ended } = await setUp(openai(), {
      answer: (call) => call.reply(status, body, headers),
    });
    const answer = await send();
    expect([answer.status, answer.bytes.equals(body)]).toEqual([status, true]);
    expect(upstream.calls).toHaveLength(1);
    expect(await ended('provider_error')).toBe(1);
  });

  it('when a reused connection closes after the call was written, since the provider may have worked', async () => {
    const { upstream, open } = await setUp(openai());
    const seen = new Set();
    for (;;) {
      const call = open();
      const got = await upstream.next();
      const reused = seen.has(got.request.socket);
      seen.add(got.request.socket);
      if (reused) got.request.socket.end();
      else got.reply();
      const answer = await call.answer();
      if (!reused) continue;
      expect(answer).toMatchObject({
        status: 502,
        headers: { 'x-headgate-attempts': '1', 'x-should-retry': 'true' },
      });
      expect(upstream.calls.at(-1)).toBe(got);
      return;
    }
  });

  it('when the provider has closed the idle connection: it goes out on a new one', async () => {
    const { upstream, send } = await setUp(openai(), { answer: (call) => call.reply() });
    for (let round = 0; round < 20; round++) {
      expect(await send()).toMatchObject({ status: 200, headers: { 'x-headgate-attempts': '1' } });
      upstream.server.closeIdleConnections();
    }
    expect(upstream.calls).toHaveLength(20);
  });
});

describe('giving up', () => {
  it("replays the provider's last answer, marked final", async () => {
    const { upstream, open, ended } = await setUp(openai('retry: { maxAttempts: 2 }'));
    const call = open();
    (await upstream.next()).reply(429, RATE_LIMITED, SOON);
    const last = gzipSync(JSON.stringify(error('rate_limit_exceeded', 'the last')));
    (await upstream.next()).reply(429, last, {
      'content-encoding': 'gzip',
      'retry-after': '1',
      'x-should-retry': 'true',
    });
    expect(await call.answer()).toMatchObject({
      status: 429,
      bytes: last,
      headers: {
        'content-encoding': 'gzip',
        'retry-after': '1',
        'x-should-retry': 'false',
        'x-headgate-attempts': '2',
      },
    });
    expect(await ended('retries_exhausted')).toBe(1);
  });

  it("keeps the SDK's retries from multiplying the proxy's", async () => {
    const answer = (call) => call.reply(429, RATE_LIMITED, SOON);
    const { upstream, proxy } = await setUp(openai('retry: { maxAttempts: 2 }'), { answer });
    const sdk = new OpenAI({ baseURL: `${proxy.url}/v1`, apiKey: 'sk-test' });
    await expect(sdk.chat.completions.create(chat())).rejects.toBeInstanceOf(OpenAI.RateLimitError);
    expect(upstream.calls).toHaveLength(2);
  });

  it('is immediate when the provider resets after the deadline, for later calls too', async () => {
    const answer = (call) => call.reply(429, RATE_LIMITED, { 'retry-after': '14400' });
    const { upstream, send } = await setUp(openai(), { answer });
    expect(await send()).toMatchObject({
      status: 429,
      headers: { 'retry-after': '14400', 'x-should-retry': 'false' },
    });
    expect((await send()).headers['x-headgate-error']).toBe('queue_timeout');
    expect(upstream.calls).toHaveLength(1);
  });
});

describe('a rate-limit error inside a 200 stream', () => {
  it('is passed on, never replayed, and holds back the next call', async () => {
    const event = error('rate_limit_exceeded', 'Rate limit reached. Please try again in 1s.');
    const { upstream, send } = await setUp(openai(), { answer: (call) => call.stream(event).end() });
    expect((await send({ body: chat('first', { stream: true }) })).text).toContain(JSON.stringify(event));
    await send({ body: chat('second') });
    const [first, second] = upstream.calls;
    expect(second.json()).toEqual(chat('second'));
    expect(second.atMs - first.atMs).toBeGreaterThanOrEqual(1000);
  });
});

describe('a quota of requests per minute', () => {
  it('is paced, not released at once', async () => {
    const { upstream, send } = await setUp(openai('quota: { limit: 600, period: 1m }'), {
      answer: (call) => call.reply(),
    });
    const startMs = performance.now();
    await Promise.all(Array.from({ length: 25 }, () => send()));
    expect(upstream.calls[24].atMs - startMs).toBeGreaterThan(1400);
  });
});
