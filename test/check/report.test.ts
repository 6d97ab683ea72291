import { readFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { explainPolicy } from '../../src/check/report.ts';
import { parse, withRule } from '../config/support.ts';

const quota = (limits) => `upstreams:\n  main:\n    url: http://127.0.0.1:9\n    quota: ${limits}\n`;
const QUOTA = quota('{ limit: 500, tokens: 2M, period: 1m }');

function limitsOf(text) {
  const { upstreams, rules } = explainPolicy(parse(text));
  return [...upstreams, ...rules].flatMap(({ limits }) => limits);
}
const figuresOf = ({ figures }) => Object.fromEntries(figures.map(({ name, value }) => [name, value]));
const warningsOf = (text) =>
  explainPolicy(parse(text)).warnings.map(({ code, subject }) => `${code} ${subject}`);

describe('the report on a policy', () => {
  const helpdesk = readFileSync('config/helpdesk.yaml', 'utf8');

  it('gives the fate of extra work and the arithmetic for each limit', () => {
    const limits = limitsOf(helpdesk);
    expect(limits.map((limit) => [limit.name, limit.effect, figuresOf(limit)])).toEqual([
      ['openai.quota', 'delayed', { retryHeadroom: 100, tokensBindAbove: 4000 }],
      ['regenerate.rateLimit', 'dropped', { mostStarts: 1 }],
      ['edits.debounce', 'merged', { longestWaitMs: 300_000 }],
      ['pace.throttle', 'delayed', { mostStarts: 420, retryRoom: 80 }],
      ['pace.concurrency[0]', 'capped', { bindingLatencyMs: 22_500 }],
      ['pace.concurrency[1]', 'capped', { bindingLatencyMs: 1500 }],
    ]);
    for (const { sentence, effect } of limits) expect(sentence.toLowerCase()).toContain(effect);
  });

  it('compares limits across periods', () => {
    const text =
      quota('[{ limit: 500, period: 1m }, { limit: 7200, period: 1d }]') +
      withRule('throttle: { limit: 5, period: 1s }');
    expect(figuresOf(limitsOf(text)[2])).toEqual({
      mostStarts: 5,
      retryRoom: 200,
      quotaLastsMs: 24 * 60_000,
    });
  });

  it("judges a cap by the quota, not by another rule's match or a shadow", () => {
    const others = `  - { name: b, match: model == "m", throttle: { limit: 1, period: 1s } }
  - { name: c, shadow: true, throttle: { limit: 1, period: 1s } }`;
    const limits = limitsOf(QUOTA + withRule('concurrency: { limit: 100 }') + others);
    expect(figuresOf(limits[1])).toEqual({ bindingLatencyMs: 12_000 });
    expect(limits[3].sentence).toContain('would be delayed');
  });

  it('says what a tenant cap costs', () => {
    expect(explainPolicy(parse(helpdesk)).warnings[0].message).toContain(
      '40 calls per minute while 92% of the quota idles',
    );
  });

  it.each([
    ['rateLimit: { limit: 400, period: 1m }', ['unkeyed_rate_limit a.rateLimit']],
    ['rateLimit: { key: tenant, limit: 400, period: 1m }', []],
    ['debounce: { period: 5s }', ['unkeyed_debounce a.debounce']],
    ['debounce: { key: path, period: 2m }', ['wait_outlasts_sdk a.debounce']],
    ['throttle: { limit: 9, period: 1s }', ['throttle_above_quota a.throttle']],
    ['throttle: { tokens: 3M, period: 1m }', ['throttle_above_quota a.throttle']],
    ['throttle: { limit: 500, period: 1m }', []],
    ['throttle: { limit: 1, period: 1h }', ['pace_outlasts_timeout a.throttle']],
    ['throttle: { key: tenant, limit: 50, period: 1m }', ['tenant_cap_idles_quota a.throttle']],
    [`concurrency: { key: 'headers["X-Tenant-Id"]', limit: 124 }`, ['tenant_cap_idles_quota a.concurrency']],
    ['concurrency: { key: tenant, limit: 125 }', []],
    ['timeouts: { start: 31m }', ['wait_outlasts_sdk a.timeouts.start']],
    ['timeouts: { start: 30m }', []],
    ['match: model == "m"', ['empty_rule a']],
  ])('for %s warns of %j', (line, warnings) => {
    expect(warningsOf(QUOTA + withRule(line))).toEqual(warnings);
  });
});
