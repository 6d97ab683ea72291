import type { ProviderName } from '../../src/config/policy.ts';

export const TENANTS = 500;

export interface LimitChoices {
  /** An upstream for each, named after it. */
  readonly providers?: readonly ProviderName[];
  readonly perUser?: { readonly limit: number; readonly period: string };
  readonly slots?: number;
  readonly slotsPerTenant?: number;
  /** Further top-level settings. */
  readonly settings?: Readonly<Record<string, unknown>>;
}

/** A config with every kind of limit on. Those that are not chosen are too high to bind. */
export function everyLimit(upstreamUrl: string, choices: LimitChoices = {}): string {
  const { providers = ['openai'], perUser = { limit: 1e6, period: '1m' } } = choices;
  const { slots = 100_000, slotsPerTenant = 10_000, settings } = choices;
  const quota = { limit: 60e6, tokens: 1e12, period: '1m' };
  return JSON.stringify({
    listen: '127.0.0.1:0',
    upstreams: Object.fromEntries(
      providers.map((provider) => [provider, { url: upstreamUrl, provider, quota }]),
    ),
    rules: [
      { name: 'users', rateLimit: { key: 'headers["x-user-id"]', ...perUser } },
      {
        name: 'pace',
        throttle: { limit: 60e6, period: '1m', burst: 100_000 },
        concurrency: [{ limit: slots }, { key: 'headers["x-tenant-id"]', limit: slotsPerTenant }],
      },
    ],
    ...settings,
  });
}
