import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { describe, expect, it, onTestFinished } from 'vitest';
import { WebSocket, WebSocketServer } from 'ws';
import { ONE_AT_A_TIME, openai, setUp } from './client.ts';

async function setUpEcho(yaml: string, options = {}) {
  const parts = await setUp(yaml);
  const server = new WebSocketServer({ server: parts.upstream.server, ...options });
  const sessions = [];
  server.on('connection', (socket, request) => {
    sessions.push({ socket, request });
    socket.send('session.created');
    socket.on('message', (data, binary) => socket.send(data, { binary }));
  });
  const dial = () => {
    const url = `${parts.proxy.url.replace('http', 'ws')}/v1/realtime?model=gpt-realtime`;
    const socket = new WebSocket(url, ['realtime'], { headers: { authorization: 'Bearer sk-test' } });
    socket.on('error', () => {});
    onTestFinished(() => socket.terminate());
    return socket;
  };
  const connect = async () => {
    const socket = dial();
    expect(`${(await once(socket, 'message'))[0]}`).toBe('session.created');
    return socket;
  };
  return { ...parts, sessions, dial, connect };
}

describe('a WebSocket', () => {
  it('passes frames both ways, with its credentials, subprotocol and close code', async () => {
    const { sessions, connect, ended } = await setUpEcho('');
    const socket = await connect();
    const audio = randomBytes(4 << 20);
    socket.send(audio);
    expect((await once(socket, 'message'))[0].equals(audio)).toBe(true);
    expect(socket.protocol).toBe('realtime');
    expect(sessions[0].request).toMatchObject({
      url: '/v1/realtime?model=gpt-realtime',
      headers: { authorization: 'Bearer sk-test' },
    });
    sessions[0].socket.close(4001);
    expect((await once(socket, 'close'))[0]).toBe(4001);
    await expect.poll(() => ended('served')).toBe(1);
  });

  it('holds one slot until either side goes', async () => {
    const { proxy, sessions, dial, connect } = await setUpEcho(ONE_AT_A_TIME);
    const first = await connect();
    const [second, third] = [dial(), dial()];
    await proxy.until({ inFlight: 1, waiting: 2 });
    third.terminate();
    await proxy.until({ waiting: 1 });
    first.terminate();
    await once(second, 'open');
    sessions[1].request.socket.resetAndDestroy();
    await once(second, 'close');
    await proxy.until({ inFlight: 0, waiting: 0 });
    expect(sessions).toHaveLength(2);
  });

  it('counts as one request of the quota, and is refused like any call', async () => {
    const { dial, connect } = await setUpEcho(openai('quota: { limit: 1, period: 1d }'));
    await connect();
    const [, response] = await once(dial(), 'unexpected-response');
    expect(response.statusCode).toBe(429);
    expect(JSON.parse(await text(response)).error.code).toBe('queue_timeout');
  });

  it("is dialled again after a 429, and gets the provider's final refusal", async () => {
    const statuses = [429, 401];
    const verifyClient = (_info, done) => done(false, statuses.shift(), 'no', { 'retry-after-ms': '10' });
    const { dial } = await setUpEcho(openai(), { verifyClient });
    const [, response] = await once(dial(), 'unexpected-response');
    expect([response.statusCode, response.headers['x-headgate-attempts'], await text(response)]).toEqual([
      401,
      '2',
      'no',
    ]);
  });

  it('is closed when nothing moves for the idle timeout', async () => {
    const { proxy, connect } = await setUpEcho(openai('timeouts: { idle: 500ms }'));
    await once(await connect(), 'close');
    await proxy.until({ inFlight: 0 });
  });

  it("is closed when shutdown's grace is over", async () => {
    const { proxy, connect } = await setUpEcho('timeouts: { shutdown: 100ms }');
    const closed = once(await connect(), 'close');
    await proxy.shutdown();
    expect((await closed)[0]).toBe(1006);
  });
});
