import { MINUTE_MS } from '../limits/shapes.ts';
import { LONGEST_KEY } from './bounded-key.ts';
import type { Call } from './call.ts';
import type { JobContext } from './context.ts';
import type { LimitSnapshot, Snapshot, TenantSnapshot, UpstreamSnapshot } from './events.ts';
import type { Job } from './job.ts';
import type { Limiter } from './limiter.ts';
import type { Scope } from './provider/scope.ts';
import type { UpstreamFlow } from './provider/upstream-flow.ts';

const MOST_SCOPES_LISTED = 100;

type Mutable<T> = { -readonly [Key in keyof T]: T[Key] };
type UpstreamTally = Mutable<UpstreamSnapshot> & { waitingBy: Map<string, number> };

export function takeSnapshot<C extends Call>(context: JobContext<C, Job<C>>, draining: boolean): Snapshot {
  const { plan, scheduler, backlog } = context;
  const nowMs = context.clock.nowMs();
  const flows = [...plan.upstreams.values()].map(({ flow }) => flow);
  const upstreams = new Map(flows.map((flow) => [flow.config.name, emptyTally(flow, nowMs)]));
  const tenants = new Map<string, Mutable<TenantSnapshot>>();
  for (const job of context.jobs) {
    const upstream = upstreams.get(job.labels.upstream) ?? emptyTally(job.terms.upstream.flow, nowMs);
    upstreams.set(upstream.name, upstream);
    if (job.state === 'running') upstream.inFlight++;
    else if (job.state === 'debouncing') upstream.debouncing += job.callers.size;
    else {
      const ageMs = nowMs - job.queuedAtMs;
      const holder =
        job.state === 'backoff' ? 'retry' : (scheduler.holderOf(job)?.spec.name ?? job.limitedBy);
      upstream.waiting++;
      if (job.isRetry) upstream.retrying++;
      upstream.oldestAgeMs = Math.max(upstream.oldestAgeMs, ageMs);
      if (holder !== undefined) upstream.waitingBy.set(holder, (upstream.waitingBy.get(holder) ?? 0) + 1);
      const tenant = tenants.get(job.tenant) ?? {
        tenant: job.labels.tenant,
        waiting: 0,
        bytes: 0,
        oldestAgeMs: 0,
      };
      tenants.set(job.tenant, tenant);
      tenant.waiting++;
      tenant.bytes += job.call.bytes;
      tenant.oldestAgeMs = Math.max(tenant.oldestAgeMs, ageMs);
    }
  }
  const limits = [
    ...[...plan.limiters.values()].flatMap((limiter) => configuredLimits(limiter, nowMs)),
    ...flows.flatMap((flow) => recentScopes(flow).flatMap((scope) => learnedLimits(scope, nowMs))),
  ];
  return {
    upstreams: [...upstreams.values()],
    limits,
    tenants: [...tenants.values()],
    heldBytes: backlog.bytes,
    draining,
  };
}

function emptyTally(flow: UpstreamFlow, nowMs: number): UpstreamTally {
  return {
    name: flow.config.name,
    inFlight: 0,
    waiting: 0,
    retrying: 0,
    debouncing: 0,
    oldestAgeMs: 0,
    waitingBy: new Map(),
    startsPerSecond: flow.startsPerSecond(nowMs),
    headroomUsed: flow.headroomUsed,
    down: flow.isDown(nowMs),
  };
}

function configuredLimits(limiter: Limiter, nowMs: number): LimitSnapshot[] {
  const { name, tool, owner, periodMs, shadow, keyed, gauges } = limiter.spec;
  if (tool === 'provider') return [];
  const upstream = tool === 'quota' ? owner : undefined;
  const common = {
    name,
    kind: tool,
    upstream,
    model: undefined,
    credential: undefined,
    periodMs,
    keyed,
    shadow,
  };
  const limitByUnit = new Map(gauges.map(({ unit, limit }) => [unit, limit]));
  return [...limitByUnit].map(([unit, limit]) => ({
    ...common,
    unit,
    limit,
    used: limiter.used(unit, nowMs),
  }));
}

function recentScopes(flow: UpstreamFlow): Scope[] {
  const scopes: Scope[] = [];
  for (const scope of flow.scopes.values()) if (scopes.push(scope) === MOST_SCOPES_LISTED) break;
  return scopes;
}

function learnedLimits(scope: Scope, nowMs: number): LimitSnapshot[] {
  const { name, owner } = scope.spec;
  const model = scope.model.slice(0, LONGEST_KEY);
  const common = { name, upstream: owner, model, credential: scope.credential, keyed: false, shadow: false };
  const learned = scope.mirror.limits.map((learned): LimitSnapshot => {
    const { unit, amount, periodMs } = learned.allowance;
    const used = learned.isLong ? learned.used() : (scope.used(unit, nowMs) * periodMs) / MINUTE_MS;
    return { ...common, kind: 'learned', unit, limit: amount, periodMs, used };
  });
  const paces = scope.congestion.paces
    .filter((pace) => pace.isOn(nowMs))
    .map((pace): LimitSnapshot => {
      const { unit, limit } = pace.gauge(nowMs);
      return {
        ...common,
        kind: 'pace',
        unit,
        limit,
        periodMs: MINUTE_MS,
        used: pace.acceptedPerMinute(nowMs),
      };
    });
  return [...learned.filter(({ limit }) => limit > 0), ...paces];
}
