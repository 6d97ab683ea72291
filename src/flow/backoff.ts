import type { Random } from '../base/clock.ts';
import type { Failure } from '../base/quota-terms.ts';

const FIRST_BACKOFF_MS = 500;
const LONGEST_BACKOFF_MS = 60_000;

/**
 * The wait before a call's next attempt. The queue spaces the calls that come back, so a wait that the provider
 * asked for needs no jitter. Where a working provider refuses without saying how long, five waits span a minute.
 */
export function backoffMs(
  failure: Failure,
  attempts: number,
  hasEverServed: boolean,
  random: Random,
): number {
  if (failure.retryAfterMs) return failure.retryAfterMs;
  const growth = failure.kind === 'rateLimited' && hasEverServed ? 3 : 2;
  return Math.min(LONGEST_BACKOFF_MS, FIRST_BACKOFF_MS * growth ** (attempts - 1)) * (1 + random() / 4);
}
