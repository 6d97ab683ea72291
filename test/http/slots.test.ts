import { once } from 'node:events';
import { describe, expect, it } from 'vitest';
import { chat, delta, ONE_AT_A_TIME, openai, raw, setUp } from './client.ts';

describe('a slot', () => {
  it('is held to the last byte of a stream, and freed when the caller aborts it', async () => {
    const { upstream, proxy, open, ended } = await setUp(ONE_AT_A_TIME);
    const first = open({ body: chat('hi', { stream: true }) });
    const streaming = await upstream.next();
    streaming.stream(delta('a'));
    await once(await first.head, 'data');
    const second = open();
    await proxy.until({ inFlight: 1, waiting: 1 });
    first.leave();
    await streaming.closed;
    (await upstream.next()).reply();
    expect((await second.answer()).status).toBe(200);
    expect([await ended('cancelled'), await ended('served')]).toEqual([1, 1]);
  });

  it('is freed, and the provider hung up on, when the caller leaves before the first byte', async () => {
    const { upstream, proxy, open } = await setUp(ONE_AT_A_TIME);
    const call = open();
    const got = await upstream.next();
    call.leave();
    await got.closed;
    expect(got.request.socket.destroyed).toBe(true);
    await proxy.until({ inFlight: 0 });
  });

  it('is never given to a caller that left the queue', async () => {
    const { upstream, proxy, open, ended } = await setUp(ONE_AT_A_TIME);
    open();
    const running = await upstream.next();
    const gone = open({ body: chat('gone') });
    await proxy.until({ waiting: 1 });
    gone.leave();
    await proxy.until({ waiting: 0 });
    running.reply();
    open({ body: chat('next') });
    expect((await upstream.next()).json()).toEqual(chat('next'));
    expect(await ended('abandoned')).toBe(1);
  });

  it('comes back after every kind of provider fault', async () => {
    const faults = [
      (call) => call.reply(502, 'bad gateway'),
      (call) => call.reply(504, 'timeout'),
      (call) => call.reset(),
      (call) => call.request.socket.end('not HTTP\r\n\r\n'),
      (call) => call.request.socket.end('HTTP/1.1 200 OK\r\nbad name: 1\r\ncontent-length: 0\r\n\r\n'),
      (call) => call.request.socket.end('HTTP/1.1 200 OK\r\nx: \x01\r\ncontent-length: 0\r\n\r\n'),
      () => {},
    ];
    const { upstream, proxy, open } = await setUp(openai('timeouts: { headers: 1s }') + ONE_AT_A_TIME);
    const statuses: unknown[] = [];
    for (const fault of faults) {
      const call = open();
      fault(await upstream.next());
      statuses.push((await call.answer()).status);
    }
    expect(statuses).toEqual([502, 504, 502, 502, 502, 502, 504]);
    await proxy.until({ inFlight: 0, waiting: 0 });
  });

  it('comes back when a stream falls silent', async () => {
    const { open, ended } = await setUp(openai('timeouts: { idle: 200ms }'), {
      answer: (call) => call.stream(delta('a')),
    });
    await expect(open().answer()).rejects.toThrow('aborted');
    expect(await ended('upstream_timeout')).toBe(1);
  });

  it('comes back when the caller stops reading', async () => {
    const { upstream, proxy, open, ended } = await setUp('', { timings: { stallMs: 200 } });
    open();
    const got = await upstream.next();
    got.response.write(Buffer.alloc(64 << 20));
    await got.closed;
    await proxy.until({ inFlight: 0 });
    expect(await ended('cancelled')).toBe(1);
  });

  it('is waited for without spending the request quota', async () => {
    const { upstream, proxy, open } = await setUp(openai('quota: { limit: 2, period: 1h }') + ONE_AT_A_TIME);
    open();
    const running = await upstream.next();
    const waiters = [open(), open(), open()];
    await proxy.until({ waiting: 3 });
    for (const waiter of waiters) waiter.leave();
    await proxy.until({ waiting: 0 });
    running.reply();
    const last = open();
    (await upstream.next()).reply();
    expect((await last.answer()).status).toBe(200);
  });

  it("is not taken from others by one user's batch", async () => {
    const yaml = `rules: [{ name: cap, concurrency: [{ limit: 3 }, { key: 'headers["x-user-id"]', limit: 2 }] }]`;
    const { upstream, proxy, open } = await setUp(yaml);
    for (let i = 0; i < 6; i++) open({ headers: { 'x-user-id': 'batch' } });
    await proxy.until({ inFlight: 2, waiting: 4 });
    open({ headers: { 'x-user-id': 'other' } });
    await expect
      .poll(() => upstream.calls.map((call) => call.headers['x-user-id']).sort())
      .toEqual(['batch', 'batch', 'other']);
  });
});

describe("the server's own timers", () => {
  it('spare calls that wait on a reused connection or with an upload unread', async () => {
    const timings = { keepAliveMs: 100, headMs: 400, stallMs: 400 };
    const { upstream, proxy, open } = await setUp(`${ONE_AT_A_TIME}maxBody: 1KiB`, { timings });
    const get = 'GET /v1/models HTTP/1.1\r\nhost: x\r\n\r\n';
    const reused = raw(proxy.url, `GET /healthz HTTP/1.1\r\nhost: x\r\n\r\n${get}`);
    const running = await upstream.next();
    const upload = open({ headers: { 'content-type': 'audio/wav' }, body: Buffer.alloc(8 << 20) });
    const plain = open();
    await proxy.until({ waiting: 2 });
    await expect.poll(() => proxy.snapshot().upstreams[0].oldestAgeMs).toBeGreaterThan(2000);
    running.reply(200, 'models');
    (await upstream.next()).reply();
    (await upstream.next()).reply();
    expect(await reused.closed).toMatch(/models$/);
    expect([(await upload.answer()).status, (await plain.answer()).status]).toEqual([200, 200]);
  });
});
