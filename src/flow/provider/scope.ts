import { type Charging, type Failure, type ReportedLimit, UNITS, type Unit } from '../../base/quota-terms.ts';
import type { Upstream } from '../../config/policy.ts';
import type { Ledger, PauseMeter } from '../../limits/ledger.ts';
import { JITTER_MS, MINUTE_MS } from '../../limits/shapes.ts';
import { type Gauge, Limiter, type Need } from '../limiter.ts';
import type { Reservation } from '../reservation.ts';
import type { Cost } from '../token-cost.ts';
import { Bout } from './bout.ts';
import { Breaker, type BreakerContext } from './breaker.ts';
import { type Mark, Mirror } from './mirror.ts';
import { Pace } from './pace.ts';
import { Pause, type Position, type RefusalNews } from './pause.ts';
import { Ramp } from './ramp.ts';

/** From this attempt on, a refused call is worth holding the others back for. */
const ATTEMPTS_AT_RISK = 3;
const PROBES_THAT_PROVE_A_LIMIT = 5;

export interface ScopeContext extends BreakerContext {
  readonly config: Upstream;
  readonly ledger: Ledger;
}

/** One attempt as its scope remembers it. */
export interface Sending extends Position {
  readonly attemptNumber: number;
  readonly atMs: number;
  readonly cost: Cost;
  readonly mark: Mark;
}

/** What is known of the provider for one credential and model: its limits, the pace it accepts and its health. */
export class Scope extends Limiter {
  readonly need: Need;
  readonly credential: string;
  readonly model: string;
  readonly mirror: Mirror;
  readonly paces = { requests: new Pace('requests', 25), tokens: new Pace('tokens', 10_000) };
  readonly #context: ScopeContext;
  readonly #key: string;
  readonly #pause = new Pause();
  /** Carries the pause to other replicas. */
  readonly #pauseMeter: PauseMeter;
  readonly #breaker: Breaker;
  readonly #ramp = new Ramp();
  /** Whether no limit is known, so that only the ramp stands between a backlog and the provider. */
  #blind = true;
  #knownPerSecond: number | undefined;
  /** Set once the provider has refused a call that the known quota allowed, as it does when it counts by the second. */
  #countsSeconds = false;
  readonly #bout = new Bout();
  #next: Position = { sequence: 1, tokensBefore: 0 };

  constructor(context: ScopeContext, key: string, credential: string, model: string) {
    const owner = context.config.name;
    const id = `${owner}/provider`;
    const name = `${owner}.provider`;
    super({
      id,
      name,
      owner,
      tool: 'provider',
      shadow: false,
      keyed: true,
      wide: true,
      periodMs: MINUTE_MS,
      gauges: [],
    });
    this.need = { limiter: this, key };
    this.credential = credential;
    this.model = model;
    this.mirror = new Mirror(id, key, context);
    this.#context = context;
    this.#key = key;
    this.#pauseMeter = { kind: 'pause', id: `${id}#pause` };
    this.#breaker = new Breaker(context);
    this.#collectGauges();
  }

  get charging(): Charging {
    return this.mirror.charging;
  }

  /**
   * While the provider refuses every probe, new calls take turns at probing, so that none runs out of attempts.
   * A call at risk has had a long pause of its own, and must not lose it to others.
   */
  isProbing(attempts: number, nowMs: number): boolean {
    return (attempts < ATTEMPTS_AT_RISK && this.#pause.isProbing(nowMs)) || this.#breaker.isDown(nowMs);
  }

  override holdMs(amountOf: (unit: Unit) => number, nowMs: number): number {
    const waitMs = Math.max(
      this.#pause.holdMs(nowMs),
      this.#breaker.holdMs(nowMs),
      this.paces.requests.holdMs(1, nowMs),
      this.paces.tokens.holdMs(amountOf('tokens'), nowMs),
    );
    return waitMs > 0 || !this.#blind ? waitMs : this.#ramp.holdMs(nowMs);
  }

  override certainWaitMs(nowMs: number): number {
    return this.#pause.askedWaitMs(nowMs);
  }

  override localGauges(nowMs: number): readonly Gauge[] {
    return Object.values(this.paces).flatMap((pace) => (pace.isOn(nowMs) ? [pace.gauge(nowMs)] : []));
  }

  sent(reservation: Reservation, attemptNumber: number, nowMs: number): Sending {
    const cost = reservation.providerCost;
    const knownPerSecond = requestsPerSecond(reservation);
    if (knownPerSecond !== this.#knownPerSecond) {
      this.#knownPerSecond = knownPerSecond;
      if (this.#countsSeconds) this.#collectGauges();
    }
    // A refusal may come from a limit that nobody reported, so the calls after one are ramped up too.
    this.#blind = knownPerSecond === undefined || this.#pause.isRecent(nowMs);
    if (this.#bout.isOver(nowMs) && !this.#pause.isRecent(nowMs)) this.#ramp.relax();
    if (this.#blind) this.#ramp.sent(nowMs);
    this.paces.requests.sent(1, nowMs);
    this.paces.tokens.sent(cost.tokens, nowMs);
    const sequence = this.#breaker.sent(nowMs);
    const { tokensBefore } = this.#next;
    this.#next = { sequence: sequence + 1, tokensBefore: tokensBefore + cost.tokens };
    return { sequence, tokensBefore, attemptNumber, atMs: nowMs, cost, mark: this.mirror.sent(cost) };
  }

  /** Whether waiting calls should look again. */
  answered(sending: Sending, reports: readonly ReportedLimit[], nowMs: number): boolean {
    const recovered = this.#breaker.answered(sending.sequence);
    const madeRoom = this.#blind && this.#ramp.answered(nowMs);
    this.#learn(sending, reports, true, nowMs);
    return recovered || madeRoom || reports.length > 0;
  }

  settled(sending: Sending, finalCost: Cost, nowMs: number): void {
    this.paces.tokens.correct(finalCost.tokens - sending.cost.tokens, sending.atMs, nowMs);
    this.mirror.settled(sending.cost, finalCost);
  }

  failed(
    sending: Sending,
    failure: Failure,
    reports: readonly ReportedLimit[],
    nowMs: number,
  ): number | undefined {
    this.paces.requests.correct(-1, sending.atMs, nowMs);
    this.paces.tokens.correct(-sending.cost.tokens, sending.atMs, nowMs);
    this.mirror.refused(sending.cost, failure);
    this.#learn(sending, reports, false, nowMs);
    if (failure.kind === 'overloaded')
      this.#breaker.failed(sending.sequence, sending.attemptNumber > 1, nowMs - sending.atMs, nowMs);
    if (failure.kind !== 'rateLimited') return undefined;
    const hasRoom =
      reports.length > 0 &&
      reports.every(({ unit, remaining = 0 }) => remaining >= Math.max(1, sending.cost[unit]));
    return this.slowDown(sending, failure, hasRoom && failure.unit === undefined, nowMs);
  }

  /**
   * Returns the pause when the refused call should be the first after it, so that others do not spend what it needs.
   * `hasRoom` means that the 429 named no limit and its headers showed room: it is not about our rate.
   */
  slowDown(sending: Sending, failure: Failure, hasRoom: boolean, nowMs: number): number | undefined {
    const pause = this.#pause;
    const news = pause.refused(sending, sending.cost.tokens, this.#next, nowMs);
    const isAboutRate = !hasRoom && !this.#bout.isNoise(nowMs);
    const getsOwnPause = sending.attemptNumber >= ATTEMPTS_AT_RISK || (isAboutRate && news !== 'stale');
    pause.extend(news, failure.retryAfterMs, getsOwnPause ? this.#callGrowth(sending) : 1, nowMs);
    if (!hasRoom) this.#lowerRate(news, failure.unit, sending.cost.tokens, nowMs);
    if (news !== 'stale') {
      this.#blind = true;
      this.#ramp.restart(pause.refusedProbes >= 2);
    }
    this.#context.ledger.pause(this.#pauseMeter, this.#key, pause.holdMs(nowMs));
    if (isAboutRate) for (const pace of Object.values(this.paces)) pace.stall(pause.untilMs, nowMs);
    return getsOwnPause ? pause.holdMs(nowMs) : undefined;
  }

  /** Five waits span a minute's window, unless the upstream has never worked and its callers should hear sooner. */
  #callGrowth({ attemptNumber }: Sending): number {
    return (this.#context.hasEverServed() ? 4 : 2) ** (attemptNumber - 1);
  }

  #lowerRate(news: RefusalNews, unit: Unit | undefined, refusedTokens: number, nowMs: number): void {
    const mayBeRequests = unit === undefined || unit === 'requests';
    if (mayBeRequests && this.#knownPerSecond !== undefined && !this.#countsSeconds) {
      this.#countsSeconds = true;
      this.mirror.tighten();
      this.#collectGauges();
    }
    const verdict = this.#bout.refused(refusedTokens, this.#next, nowMs);
    if (this.#pause.refusedProbes >= PROBES_THAT_PROVE_A_LIMIT) this.#bout.sawLimit();
    const { requests, tokens } = this.paces;
    const suspects = unit === undefined ? [requests, tokens] : [mayBeRequests ? requests : tokens];
    if (verdict === 'lift') for (const pace of [requests, tokens]) pace.lift();
    if (verdict !== 'cut') return;
    for (const pace of suspects)
      if (news === 'again' || !pace.isOn(nowMs)) pace.cut(this.#bout.sinceMs, nowMs);
  }

  #learn(sending: Sending, reports: readonly ReportedLimit[], accepted: boolean, nowMs: number): void {
    if (reports.length > 0 && this.mirror.observe(reports, sending, accepted, nowMs)) this.#collectGauges();
  }

  #collectGauges(): void {
    const gauges: Gauge[] = [{ meter: this.#pauseMeter, unit: 'requests', limit: 0 }];
    const limit = this.#countsSeconds ? this.#knownPerSecond : undefined;
    if (limit !== undefined) {
      const meter = {
        kind: 'window',
        id: `${this.spec.id}#second`,
        limit,
        periodMs: 1000 + JITTER_MS,
      } as const;
      gauges.push({ meter, unit: 'requests', limit });
    }
    for (const unit of UNITS) {
      for (const learned of this.mirror.limits) if (learned.unit === unit) gauges.push(...learned.gauges);
    }
    this.spec = { ...this.spec, gauges };
  }
}

/** The whole requests that a second may hold under the tightest known quota; undefined when none paces requests. */
function requestsPerSecond({ lines }: Reservation): number | undefined {
  let leastPerMs = Number.POSITIVE_INFINITY;
  for (const { meter, unit, need } of lines) {
    const isPace =
      meter.kind === 'bucket' && unit === 'requests' && meter.capacity <= 8 + meter.refillPerMs * 2000;
    if (isPace && need.limiter.followsProvider) leastPerMs = Math.min(leastPerMs, meter.refillPerMs);
  }
  return Number.isFinite(leastPerMs) ? Math.ceil(leastPerMs * 1000) : undefined;
}
