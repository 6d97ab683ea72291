import { randomBytes } from 'node:crypto';
import { describe, expect, it } from 'vitest';
import { connect } from './clients.ts';
import { startProviders } from './setup.ts';

const BYTES = randomBytes(3 * 1024 * 1024);
const file = () => new File([BYTES], 'data.bin', { type: 'application/octet-stream' });
const ONE_CALL_A_DAY = { limit: 1, period: '24h' };

describe('an upload', () => {
  it.each([
    ['openai', '/v1/files', (client) => client.files.create({ file: file(), purpose: 'batch' })],
    ['azure', '/openai/files', (client) => client.files.create({ file: file(), purpose: 'batch' })],
    ['anthropic', '/v1/files', (client) => client.files.upload({ file: file() })],
  ])('to %s arrives whole, and spends no model quota', async (provider, path, upload) => {
    const { proxy, upstream } = await startProviders([provider], [], ONE_CALL_A_DAY);
    for (const id of ['file-1', 'file-2']) {
      const uploaded = upload(connect[provider](proxy.url));
      const call = await upstream.next();
      call.reply(200, { id });
      expect((await uploaded).id).toBe(id);
      expect(call.url.split('?')[0]).toBe(path);
      expect(call.body.includes(BYTES)).toBe(true);
    }
  });

  it.each([
    [['gemini'], ''],
    [['openai', 'gemini'], '/gemini'],
  ])('to Gemini arrives whole, in two steps, with the upstreams %j', async (providers, prefix) => {
    const { proxy, upstreams } = await startProviders(providers, [], ONE_CALL_A_DAY);
    const upstream = upstreams.gemini;
    const uploaded = connect.gemini(proxy.url + prefix).files.upload({ file: file() });
    const session = '/upload/v1beta/files?upload_id=1';
    (await upstream.next()).reply(200, {}, { 'x-goog-upload-url': upstream.url + session });
    const call = await upstream.next();
    call.reply(200, { file: { name: 'files/1' } }, { 'x-goog-upload-status': 'final' });
    expect((await uploaded).name).toBe('files/1');
    expect(call.url).toBe(session);
    expect(call.body.equals(BYTES)).toBe(true);
    await expect.poll(() => proxy.metric('headgate_requests_total')).toBe(2);
  });

  it('of audio to transcribe is settled from its usage', async () => {
    const { proxy, upstream, tokens } = await startProviders(['openai']);
    const transcript = connect.openai(proxy.url).audio.transcriptions.create({ file: file(), model: 'm' });
    const usage = { type: 'tokens', input_tokens: 900, output_tokens: 40 };
    (await upstream.next()).reply(200, { text: 'Hello.', usage });
    expect((await transcript).text).toBe('Hello.');
    await expect.poll(tokens).toEqual([900, 40]);
  });
});
