import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { PROVIDERS, providerForHost } from '../../src/providers/registry.ts';
import { CHAT, request } from './calls.ts';

describe('the provider of a host', () => {
  it.each([
    ['api.openai.com', 'openai'],
    ['EU.api.openai.com:443', 'openai'],
    ['shop.openai.azure.com', 'azure'],
    ['shop.services.ai.azure.com', 'azure'],
    ['api.anthropic.com', 'anthropic'],
    ['generativelanguage.googleapis.com', 'gemini'],
    ['us-central1-aiplatform.googleapis.com', 'gemini'],
    ['api.groq.com', 'compatible'],
    ['api.openai.com.example.test', 'compatible'],
    ['127.0.0.1', 'compatible'],
  ])('%s is %s', (host, name) => {
    expect(providerForHost(host)).toBe(name);
  });
});

describe('a request', () => {
  it.each([
    ['openai', CHAT, { model: 'a', stream: true, user: 'u' }, ['a', true, 'u']],
    ['openai', '/v1/responses', { model: 7, safety_identifier: 's', user: 'u' }, ['', false, 's']],
    ['openai', '/v1/realtime?model=rt', undefined, ['rt', false, '']],
    ['azure', '/openai/deployments/prod/chat/completions', { model: 'a' }, ['prod', false, '']],
    ['azure', '/openai/v1/responses', { model: 'prod' }, ['prod', false, '']],
    ['azure', '/openai/realtime?deployment=rt', undefined, ['rt', false, '']],
    ['anthropic', '/v1/messages', { model: 'c', metadata: { user_id: 'u' } }, ['c', false, 'u']],
    ['gemini', '/v1beta/models/g-2.5:streamGenerateContent?alt=sse', {}, ['g-2.5', true, '']],
    ['gemini', '/v1/projects/p/locations/l/publishers/google/models/g:generateContent', {}, ['g', false, '']],
    ['gemini', '/v1beta/interactions', { model: 'models/g', stream: true }, ['g', true, '']],
    ['compatible', '/api/chat', { model: 'llama' }, ['llama', true, '']],
  ])('to %s %s names its model, stream mode and user', (name, target, body, [model, stream, endUser]) => {
    expect(PROVIDERS[name].describe(request(target, body))).toEqual({
      model,
      stream,
      endUser,
      usesQuota: true,
    });
  });

  it.each([
    ['openai', 'GET /v1/models', false],
    ['openai', 'GET /v1/responses/resp_1', false],
    ['openai', 'POST /v1/files', false],
    ['openai', 'POST /v1/uploads/u/parts', false],
    ['openai', 'POST /v1/batches', false],
    ['openai', 'POST /v1/responses/resp_1/cancel', false],
    ['openai', 'POST /v1/responses/input_tokens', false],
    ['openai', 'POST /v1/threads/t/messages', false],
    ['openai', 'POST /v1/threads/t/runs', true],
    ['openai', 'POST /v1/audio/transcriptions', true],
    ['openai', 'POST /v1/something/new', true],
    ['azure', 'POST /openai/deployments/files/audio/speech', true],
    ['azure', 'POST /openai/deployments/d/batches', false],
    ['anthropic', 'POST /v1/messages/count_tokens', false],
    ['anthropic', 'POST /v1/messages/batches', false],
    ['gemini', 'POST /v1beta/models/g:countTokens', false],
    ['gemini', 'POST /upload/v1beta/files', false],
    ['gemini', 'POST /v1beta/cachedContents', false],
    ['gemini', 'POST /v1beta/models/e:embedContent', true],
    ['compatible', 'POST /api/show', false],
    ['compatible', 'POST /v1/fim/completions', true],
  ])('to %s, %s, uses model quota: %s', (name, line, usesQuota) => {
    const [method, path] = line.split(' ');
    expect(PROVIDERS[name].describe(request(path, undefined, { method })).usesQuota).toBe(usesQuota);
  });

  it.each(['openai', 'azure', 'gemini'])('to open a WebSocket on %s uses quota', (name) => {
    const upgrade = request('/v1/realtime', undefined, { method: 'GET', headers: { upgrade: 'websocket' } });
    expect(PROVIDERS[name].describe(upgrade).usesQuota).toBe(true);
  });

  it.each([
    ['openai', { tools: [{}] }],
    ['openai', { response_format: { type: 'json_object' } }],
    ['openai', { text: { format: {} } }],
    ['openai', { stream_options: { include_usage: true } }],
    ['anthropic', { output_config: { format: {} } }],
    ['gemini', { generationConfig: { responseMimeType: 'application/json' } }],
    ['compatible', { format: 'json' }],
  ])('to %s changes the form of its answer with %j, but not with its prompt', (name, body) => {
    const { answerForm } = PROVIDERS[name];
    expect(answerForm(body)).not.toEqual(answerForm({}));
    expect(answerForm({ ...body, messages: ['a'], contents: ['a'] })).toEqual(answerForm(body));
  });

  it('of any shape makes no provider throw', () => {
    const key = fc.constantFrom(
      'error',
      'details',
      'message',
      'code',
      'violations',
      'metadata',
      'model',
      '@type',
    );
    const { value } = fc.letrec((tie) => ({
      value: fc.oneof(
        { maxDepth: 4 },
        fc.jsonValue({ maxDepth: 1 }),
        fc.dictionary(key, tie('value')),
        fc.array(tie('value'), { maxLength: 2 }),
      ),
    }));
    const property = fc.property(fc.string(), value, (target, body) => {
      for (const provider of Object.values(PROVIDERS)) {
        expect(typeof provider.describe(request(target, body)).model).toBe('string');
        expect(provider.answerForm(body)).toBeDefined();
        expect(provider.failure(429, {}, body, 0)?.kind).toBe('rateLimited');
      }
    });
    fc.assert(property, { seed: 1, numRuns: 300 });
  });
});
