import { describe, expect, it } from 'vitest';
import { PROVIDERS } from '../../src/providers/registry.ts';

const NOW_MS = Date.parse('2026-05-01T12:00:00Z');
const failure = (name, status, error, headers = {}) =>
  PROVIDERS[name].failure(status, headers, { error }, NOW_MS);
const tooLarge = (figures) => ({
  code: 'rate_limit_exceeded',
  type: 'tokens',
  message: `Request too large for m on tokens per min (TPM): ${figures}.`,
});

function exhausted(violation, message = 'You exceeded your current quota, check your billing details.') {
  const details = [
    { '@type': 'type.googleapis.com/google.rpc.QuotaFailure', violations: [violation] },
    { '@type': 'type.googleapis.com/google.rpc.RetryInfo', retryDelay: '26s' },
  ];
  return { code: 429, status: 'RESOURCE_EXHAUSTED', message, details };
}

describe('a final answer', () => {
  it.each([
    ['openai', { code: 'insufficient_quota' }],
    ['openai', { code: null, type: 'insufficient_quota' }],
    ['openai', { code: 'credit_balance_exhausted' }],
    ['openai', { code: 'project_spend_limit_exceeded' }],
    ['openai', { code: 'organization_usage_limit_exceeded' }],
    ['openai', tooLarge('Limit 30000, Requested 30001')],
    ['openai', tooLarge('no figures')],
    ['anthropic', { type: 'rate_limit_error', details: { error_code: 'enforced_spend_limit_reached' } }],
    ['anthropic', { type: 'rate_limit_error', details: { error_code: 'contract_spend_limit_reached' } }],
    ['gemini', exhausted({ quotaId: 'GenerateRequestsPerDayPerProjectPerModel' })],
    ['gemini', exhausted({ quotaId: 'GenerateRequestsPerMinutePerProjectPerModel', quotaValue: '0' })],
  ])('from %s is a 429 with %j', (name, error) => {
    expect(failure(name, 429, error, { 'retry-after': '1' })).toBeUndefined();
  });

  it.each(Object.keys(PROVIDERS))('from %s is one that may have done work, or forbids a retry', (name) => {
    for (const status of [200, 400, 402, 408, 413, 500, 502, 504]) {
      expect([PROVIDERS[name].mayRetry(status), failure(name, status, {})]).toEqual([false, undefined]);
    }
    expect(failure(name, 429, {}, { 'x-should-retry': 'false' })).toBeUndefined();
  });
});

describe('an answer worth retrying', () => {
  const perMinute = { quotaId: 'GenerateContentInputTokensPerModelPerMinute' };

  it.each([
    ['openai', 429, undefined, ['rateLimited']],
    ['openai', 429, tooLarge('Limit 30000, Requested 2000'), ['rateLimited', 'tokens']],
    [
      'openai',
      429,
      { type: 'requests', message: 'Try again in 1m2.5s.' },
      ['rateLimited', 'requests', 62_500],
    ],
    ['openai', 503, { code: 'slow_down' }, ['rateLimited']],
    ['openai', 429, { code: 'resource_unavailable' }, ['overloaded']],
    ['openai', 503, { code: 'server_is_overloaded' }, ['overloaded']],
    [
      'azure',
      429,
      { code: '429', message: 'Exceeded token rate limit. Please retry after 86400 seconds.' },
      ['rateLimited', 'tokens', 86_400_000],
    ],
    ['anthropic', 429, { message: 'Over 8,000 output tokens per minute.' }, ['rateLimited', 'outputTokens']],
    ['anthropic', 429, { details: { error_code: 'ramp_limit_exceeded' } }, ['rateLimited']],
    ['anthropic', 529, { type: 'overloaded_error' }, ['overloaded']],
    ['gemini', 429, exhausted(perMinute), ['rateLimited', 'inputTokens', 26_000]],
    ['gemini', 429, exhausted(perMinute, 'Please retry in 26.5s.'), ['rateLimited', 'inputTokens', 26_500]],
    ['compatible', 498, {}, ['overloaded']],
    ['compatible', 503, 'server busy', ['overloaded']],
  ])('from %s is a %i with %j', (name, status, error, [kind, unit, retryAfterMs]) => {
    expect(PROVIDERS[name].mayRetry(status)).toBe(true);
    expect(failure(name, status, error)).toEqual({ kind, unit, retryAfterMs });
  });

  it('from Gemini can come in an array', () => {
    expect(PROVIDERS.gemini.failure(429, {}, [{ error: exhausted(perMinute) }], 0).retryAfterMs).toBe(26_000);
  });

  it.each([
    [{ 'retry-after': '60' }, 60_000],
    [{ 'retry-after': '2', 'retry-after-ms': '1500' }, 1500],
    [{ 'retry-after': 'Fri, 01 May 2026 12:00:30 GMT' }, 30_000],
    [{ 'retry-after': '-5' }, undefined],
    [{ 'x-ratelimit-reset': String(NOW_MS + 7000) }, 7000],
    [{ 'x-ratelimit-reset': '7' }, undefined],
  ])('with %j asks for a wait of %s ms', (headers, retryAfterMs) => {
    expect(failure('compatible', 429, {}, headers).retryAfterMs).toBe(retryAfterMs);
  });
});
