import type { Policy } from '../config/policy.ts';
import type { LimitSnapshot, Snapshot, TenantSnapshot, UpstreamSnapshot } from '../flow/events.ts';

export interface SharedLimitsState {
  readonly up: boolean;
  readonly replicas: number;
  readonly reason?: string;
}

/** Everything that the gauges and the status page describe, at one instant. */
export interface State {
  readonly snapshot: Snapshot;
  readonly policy: Policy;
  /** Milliseconds since 1970. */
  readonly configLoadedAtMs: number;
  readonly reloadFailed: boolean;
  /** Undefined when limits are not shared. */
  readonly redis: SharedLimitsState | undefined;
}

/** At the recent pace, if nothing more arrived. Undefined when calls wait and none has started lately. */
export function drainSeconds({ waiting, startsPerSecond, down }: UpstreamSnapshot): number | undefined {
  if (waiting === 0) return 0;
  return startsPerSecond > 0 && !down ? waiting / startsPerSecond : undefined;
}

export function deepestTenants({ tenants }: Snapshot, count: number): TenantSnapshot[] {
  return tenants.toSorted((a, b) => b.waiting - a.waiting || b.oldestAgeMs - a.oldestAgeMs).slice(0, count);
}

/**
 * Whether replicas draw on one allowance. With or without Redis, what a provider reports is for the whole key, and
 * the pace that its 429s have taught is a replica's own.
 */
export function isShared(limit: LimitSnapshot, { redis }: State): boolean {
  return limit.kind === 'learned' || (limit.kind !== 'pace' && redis !== undefined);
}

/** The spent share. Undefined for a keyed limit, whose use is summed over keys while its allowance is per key. */
export function levelOf({ keyed, used, limit }: LimitSnapshot): number | undefined {
  return keyed || limit <= 0 ? undefined : used / limit;
}
