import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, it, onTestFinished } from 'vitest';
import { describeWith } from '../support/programs.ts';
import { answerAll, openai, setUp } from './client.ts';

/** A forward proxy that tunnels to loopback only, or answers with `refusal`. */
async function startForwardProxy(refusal?: string) {
  const tunnels = [];
  const server = createServer().on('connect', (request, client) => {
    tunnels.push(request);
    client.on('error', () => {});
    onTestFinished(() => void client.destroy());
    if (refusal !== undefined) return void client.write(refusal);
    const target = connect(Number(request.url.split(':')[1]), '127.0.0.1', () => {
      client.write('HTTP/1.1 200 OK\r\n\r\n');
      client.pipe(target).pipe(client);
    }).on('error', () => client.destroy());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return { host: `127.0.0.1:${server.address().port}`, tunnels };
}

describeWith(['openssl'], 'an upstream with a private certificate', () => {
  let folder;
  let tls;
  const trusting = (more = '') =>
    openai(`ca: ${JSON.stringify(join(folder, 'cert.pem'))}, retry: { maxAttempts: 1 }, ${more}`);

  beforeAll(() => {
    folder = mkdtempSync(join(tmpdir(), 'headgate-ca-'));
    const request = 'req -x509 -newkey rsa:2048 -nodes -days 2 -keyout key.pem -out cert.pem -subj /CN=test';
    execFileSync('openssl', [...request.split(' '), '-addext', 'subjectAltName=IP:127.0.0.1'], {
      cwd: folder,
      stdio: 'pipe',
    });
    const read = (name: string) => readFileSync(join(folder, name), 'utf8');
    tls = { key: read('key.pem'), cert: read('cert.pem') };
  });
  afterAll(() => rmSync(folder, { recursive: true }));

  it('is sent nothing until a reload names its CA', async () => {
    const { upstream, proxy, send } = await setUp(openai('retry: { maxAttempts: 1 }'), { ...answerAll, tls });
    expect((await send()).json().error.message).toContain('SELF_SIGNED_CERT');
    expect(upstream.calls).toHaveLength(0);
    proxy.reloadYaml(trusting());
    expect((await send()).status).toBe(200);
  });

  it('is reached through HTTPS_PROXY, which sees no key', async () => {
    const forward = await startForwardProxy();
    const env = { HTTPS_PROXY: `http://me:p%40ss@${forward.host}`, NO_PROXY: '.internal' };
    const { upstream, send } = await setUp(trusting(), { ...answerAll, tls, env });
    expect((await send()).status).toBe(200);
    expect(forward.tunnels.map((request) => request.url)).toEqual([`127.0.0.1:${upstream.port}`]);
    expect(forward.tunnels[0].headers['proxy-authorization']).toBe(`Basic ${btoa('me:p@ss')}`);
    expect(forward.tunnels[0].headers).not.toHaveProperty('authorization');
    expect((await upstream.next()).headers).not.toHaveProperty('proxy-authorization');
  });

  it('is reached directly when NO_PROXY lists it', async () => {
    const forward = await startForwardProxy();
    const env = { https_proxy: forward.host, no_proxy: 'example.test, 127.0.0.1' };
    const { send } = await setUp(trusting(), { ...answerAll, tls, env });
    expect([(await send()).status, forward.tunnels.length]).toEqual([200, 0]);
  });

  it.each([
    ['refuses', 'HTTP/1.1 407 Who\r\ncontent-length: 0\r\n\r\n', '407'],
    ['never answers', '', 'TIMEOUT'],
  ])('is unreachable when the forward proxy %s', async (_what, refusal, cause) => {
    const env = { HTTPS_PROXY: (await startForwardProxy(refusal)).host };
    const { send } = await setUp(trusting('timeouts: { connect: 500ms }'), { tls, env });
    expect((await send()).json().error.message).toMatch(new RegExp(`could not connect.*${cause}`));
  });

  it.each(['http://me:hunter2@', 'http://me:hunter2%@127.0.0.1:1', 'ftp://me:hunter2@127.0.0.1:1'])(
    'is not started with HTTPS_PROXY=%s, whose value stays hidden',
    async (value) => {
      const started = setUp('', { tls, env: { HTTPS_PROXY: value } });
      await expect(started).rejects.toThrow(/^HTTPS_PROXY is not a proxy address(?!.*hunter2)/);
    },
  );
});
