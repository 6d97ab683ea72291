import { describe, expect, it } from 'vitest';
import { answerAll, chat, ONE_AT_A_TIME, openai, setUp } from './client.ts';

const refusal = (status: number, code: string, shouldRetry: boolean) => ({
  status,
  headers: {
    'x-headgate-error': code,
    'x-should-retry': `${shouldRetry}`,
    'content-type': 'application/json',
  },
});

describe("Headgate's own errors", () => {
  it('rate_limited names the rule and gives the wait', async () => {
    const { send } = await setUp('rules: [{ name: mash, rateLimit: { limit: 1, period: 1h } }]', answerAll);
    await send();
    const answer = await send();
    expect(answer).toMatchObject(refusal(429, 'rate_limited', false));
    expect(answer.headers['x-headgate-limited-by']).toBe('mash.rateLimit');
    expect(Number(answer.headers['retry-after'])).toBeGreaterThan(3400);
    expect(answer.json().error).toMatchObject({
      code: 'rate_limited',
      message: expect.stringContaining('mash'),
    });
  });

  it("take the provider's shape", async () => {
    const yaml = `upstreams: { a: { url: "\${UPSTREAM}", provider: anthropic } }\nmaxBody: 1KiB`;
    const { send } = await setUp(yaml);
    const answer = await send({ body: chat('x'.repeat(2000)) });
    expect(answer.json()).toMatchObject({
      type: 'error',
      error: { message: expect.stringContaining('maxBody') },
    });
  });

  it('queue_timeout names the local limit, and spares the call that is running', async () => {
    const { upstream, open, send } = await setUp(`${ONE_AT_A_TIME}timeouts: { start: 100ms }`);
    const first = open();
    const running = await upstream.next();
    const late = await send();
    expect(late).toMatchObject(refusal(429, 'queue_timeout', false));
    expect(late.json().error.message).toContain('cap.concurrency');
    running.reply();
    expect((await first.answer()).status).toBe(200);
  });

  it('queue_full asks for a retry', async () => {
    const { upstream, proxy, open, send } = await setUp(`${ONE_AT_A_TIME}queue: { maxCalls: 1 }`);
    open();
    await upstream.next();
    open();
    await proxy.until({ waiting: 1 });
    const answer = await send();
    expect(answer).toMatchObject(refusal(429, 'queue_full', true));
    expect(Number(answer.headers['retry-after'])).toBeGreaterThan(0);
  });

  it('too_large is for a prompt that can never fit the quota', async () => {
    const { send } = await setUp(openai('quota: { tokens: 100, period: 1m }'));
    expect(await send({ body: chat('word '.repeat(10_000)) })).toMatchObject(
      refusal(413, 'too_large', false),
    );
  });

  it('upstream_timeout follows the configured timeout, and leaves the retry to the SDK', async () => {
    const { upstream, send } = await setUp(openai('timeouts: { headers: 200ms }'));
    const answer = await send();
    expect(answer).toMatchObject(refusal(504, 'upstream_timeout', true));
    expect(answer.json().error.message).toContain('timeouts.headers');
    expect(upstream.calls).toHaveLength(1);
  });

  it('upstream_unreachable forbids a retry once the proxy has made its own', async () => {
    const { upstream, proxy, send } = await setUp(openai('retry: { maxAttempts: 2 }'));
    await upstream.close();
    const answer = await send();
    expect(answer).toMatchObject(refusal(502, 'upstream_unreachable', false));
    expect(answer.headers['x-headgate-attempts']).toBe('2');
    expect(answer.json().error.message).toContain('ECONNREFUSED');
    expect(proxy.logs.filter((line) => line.includes('ECONNREFUSED'))).toHaveLength(1);
  });
});
