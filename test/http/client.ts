import { once } from 'node:events';
import { type IncomingMessage, request } from 'node:http';
import { connect } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { startTestProxy, type TestProxyOptions } from '../support/proxy.ts';
import { startUpstream, type UpstreamOptions } from '../support/upstream.ts';

export const CHAT_PATH = '/v1/chat/completions';

export const chat = (content = 'hi', extra = {}) => ({
  model: 'gpt-4o',
  messages: [{ role: 'user', content }],
  ...extra,
});
export const delta = (content: string) => ({ choices: [{ index: 0, delta: { content } }] });
export const RATE_LIMITED = {
  error: { message: 'Rate limit reached', type: 'requests', code: 'rate_limit_exceeded' },
};

/** An `upstreams` section for one OpenAI upstream with these further settings, in YAML's flow style. */
export const openai = (settings = '') =>
  `upstreams: { openai: { url: "\${UPSTREAM}", provider: openai, ${settings} } }\n`;
export const ONE_AT_A_TIME = 'rules: [{ name: cap, concurrency: { limit: 1 } }]\n';

export interface CallOptions {
  path?: string;
  method?: string;
  headers?: Record<string, string | number | string[]>;
  /** Anything but text or bytes is sent as JSON. Null leaves the request open, to be written by hand. */
  body?: unknown;
}

/** A call on its own connection, with none of the tidying that `fetch` does to paths, headers and encodings. */
export function open(
  url: string,
  { path = CHAT_PATH, method = 'POST', headers, body = chat() }: CallOptions = {},
) {
  const outgoing = request(url, {
    path,
    method,
    agent: false,
    headers: {
      'content-type': 'application/json',
      authorization: 'Bearer sk-test',
      connection: 'keep-alive',
      ...headers,
    },
  });
  outgoing.on('error', () => {});
  onTestFinished(() => void outgoing.destroy());
  const head = once(outgoing, 'response').then(
    ([response]) => response.on('error', () => {}) as IncomingMessage,
  );
  head.catch(() => {});
  if (body === null) outgoing.flushHeaders();
  else outgoing.end(typeof body === 'string' || Buffer.isBuffer(body) ? body : JSON.stringify(body));
  return {
    request: outgoing,
    head,
    leave: () => void outgoing.destroy(),
    async answer() {
      const response = await head;
      const bytes = await buffer(response);
      const text = bytes.toString();
      return {
        status: response.statusCode,
        headers: response.headers,
        bytes,
        text,
        json: () => JSON.parse(text),
      };
    },
  };
}

/** Sends these exact bytes, and collects what comes back. */
export function raw(url: string, text: string | Buffer) {
  const socket = connect(Number(new URL(url).port), '127.0.0.1').on('error', () => {});
  onTestFinished(() => void socket.destroy());
  let received = '';
  socket.on('data', (chunk) => {
    received += chunk.toString('latin1');
  });
  socket.write(text);
  return {
    socket,
    received: () => received,
    closed: new Promise<string>((resolve) => socket.on('close', () => resolve(received))),
  };
}

/** A proxy in front of a provider that the test answers. */
export async function setUp(
  yaml = '',
  { timings, env, ...options }: UpstreamOptions & TestProxyOptions = {},
) {
  const upstream = await startUpstream(options);
  const proxy = await startTestProxy(yaml, { upstream: `${upstream.url}/v1`, timings, env });
  return {
    upstream,
    proxy,
    open: (call?: CallOptions) => open(proxy.url, call),
    send: (call?: CallOptions) => open(proxy.url, call).answer(),
    ended: (outcome: string) => proxy.metric('headgate_requests_total', { outcome }),
  };
}

export const answerAll: UpstreamOptions = { answer: (call) => call.reply() };
