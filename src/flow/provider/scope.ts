import { type Charging, type Failure, type ReportedLimit, UNITS, type Unit } from '../../base/quota-terms.ts';
import type { Upstream } from '../../config/policy.ts';
import type { Ledger, PauseMeter } from '../../limits/ledger.ts';
import { JITTER_MS, MINUTE_MS } from '../../limits/shapes.ts';
import { type Gauge, Limiter, type Need } from '../limiter.ts';
import type { Reservation } from '../reservation.ts';
import type { Cost } from '../token-cost.ts';
import { Breaker, type BreakerContext } from './breaker.ts';
import { type Mark, Mirror } from './mirror.ts';
import { Pace } from './pace.ts';
import { Ramp } from './ramp.ts';

/** However long a wait the provider asks for, one call looks again after this: such hints can be wrong. */
const LONGEST_PAUSE_MS = MINUTE_MS;
const FIRST_PAUSE_MS = 250;
const LONGEST_GUESSED_PAUSE_MS = 8000;

export interface ScopeContext extends BreakerContext {
  readonly config: Upstream;
  readonly ledger: Ledger;
}

/** One attempt as its scope remembers it. */
export interface Sending {
  readonly sequence: number;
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
  readonly #pause: PauseMeter;
  readonly #breaker: Breaker;
  readonly #ramp = new Ramp();
  /** Whether no limit is known, so that only the ramp stands between a backlog and the provider. */
  #blind = true;
  /** Set once the provider has shown that it counts requests second by second. */
  #requestsPerSecond: number | undefined;
  #sent = 0;
  #sentBeforePause = 0;
  #refusedProbes = 0;
  #pausedUntilMs = 0;
  #askedUntilMs = 0;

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
    this.#pause = { kind: 'pause', id: `${id}#pause` };
    this.#breaker = new Breaker(context);
    this.#collectGauges();
  }

  get charging(): Charging {
    return this.mirror.charging;
  }

  /** While the provider refuses every probe, new calls take turns at probing, so that none runs out of attempts. */
  isProbing(nowMs: number): boolean {
    return (this.#refusedProbes > 0 && nowMs <= this.#pausedUntilMs + 1000) || this.#breaker.isDown(nowMs);
  }

  override holdMs(amountOf: (unit: Unit) => number, nowMs: number): number {
    const waitMs = Math.max(
      this.#pausedUntilMs - nowMs > 1e-4 ? this.#pausedUntilMs - nowMs : 0,
      this.#breaker.holdMs(nowMs),
      this.paces.requests.holdMs(1, nowMs),
      this.paces.tokens.holdMs(amountOf('tokens'), nowMs),
    );
    return waitMs > 0 || !this.#blind ? waitMs : this.#ramp.holdMs(nowMs);
  }

  override certainWaitMs(nowMs: number): number {
    return nowMs < this.#pausedUntilMs ? this.#askedUntilMs - nowMs : 0;
  }

  override localGauges(nowMs: number): readonly Gauge[] {
    return Object.values(this.paces).flatMap((pace) => (pace.isOn(nowMs) ? [pace.gauge(nowMs)] : []));
  }

  sent(reservation: Reservation, nowMs: number): Sending {
    const cost = reservation.providerCost;
    const knownPerSecond = requestsPerSecond(reservation);
    if (this.#requestsPerSecond !== undefined && knownPerSecond !== this.#requestsPerSecond) {
      this.#requestsPerSecond = knownPerSecond;
      this.#collectGauges();
    }
    // A refusal may come from a limit that nobody reported, so the calls after one are ramped up too.
    this.#blind = knownPerSecond === undefined || nowMs < this.#pausedUntilMs + 1000;
    if (this.#blind) this.#ramp.sent(nowMs);
    this.paces.requests.sent(1, nowMs);
    this.paces.tokens.sent(cost.tokens, nowMs);
    this.#sent = this.#breaker.sent(nowMs);
    return { sequence: this.#sent, atMs: nowMs, cost, mark: this.mirror.sent(cost) };
  }

  /** Whether waiting calls should look again. */
  answered(sending: Sending, reports: readonly ReportedLimit[], nowMs: number): boolean {
    const recovered = this.#breaker.answered(sending.sequence);
    const madeRoom = this.#ramp.answered(sending.atMs);
    if (sending.sequence > this.#sentBeforePause) this.#refusedProbes = 0;
    this.#learn(sending, reports, true, nowMs);
    return recovered || madeRoom || reports.length > 0;
  }

  settled(sending: Sending, finalCost: Cost, nowMs: number): void {
    this.paces.tokens.correct(finalCost.tokens - sending.cost.tokens, sending.atMs, nowMs);
    this.mirror.settled(sending.cost, finalCost);
  }

  failed(
    sending: Sending,
    reservation: Reservation,
    failure: Failure,
    reports: readonly ReportedLimit[],
    isRetry: boolean,
    nowMs: number,
  ): void {
    this.paces.requests.correct(-1, sending.atMs, nowMs);
    this.paces.tokens.correct(-sending.cost.tokens, sending.atMs, nowMs);
    this.mirror.refused(sending.cost, failure);
    this.#learn(sending, reports, false, nowMs);
    if (failure.kind === 'overloaded')
      this.#breaker.failed(sending.sequence, isRetry, nowMs - sending.atMs, nowMs);
    if (failure.kind === 'rateLimited') this.slowDown(sending, reservation, failure, nowMs);
  }

  slowDown(sending: Sending, reservation: Reservation, failure: Failure, nowMs: number): void {
    // Calls that were already on their way when the pause began only repeat its news.
    const isNews = sending.sequence > this.#sentBeforePause;
    if (isNews) {
      const wasProbe = this.#sentBeforePause > 0 && sending.sequence === this.#sentBeforePause + 1;
      this.#refusedProbes = wasProbe ? this.#refusedProbes + 1 : 0;
      this.#sentBeforePause = this.#sent;
      if (!wasProbe) this.#lowerRate(reservation, failure.unit, nowMs);
      this.#blind = true;
      this.#ramp.restart();
    }
    const guessMs = Math.min(LONGEST_GUESSED_PAUSE_MS, FIRST_PAUSE_MS * 2 ** this.#refusedProbes);
    const askedMs = failure.retryAfterMs ?? (isNews ? guessMs : 0);
    const pauseMs = Math.min(askedMs, LONGEST_PAUSE_MS);
    if (nowMs + pauseMs < this.#pausedUntilMs) return;
    this.#pausedUntilMs = nowMs + pauseMs;
    this.#askedUntilMs = nowMs + askedMs;
    this.#context.ledger.pause(this.#pause, this.#key, pauseMs);
    for (const pace of Object.values(this.paces)) pace.stall(this.#pausedUntilMs, nowMs);
  }

  #lowerRate(reservation: Reservation, unit: Unit | undefined, nowMs: number): void {
    const mayBeRequests = unit === undefined || unit === 'requests';
    const perSecond = requestsPerSecond(reservation);
    if (mayBeRequests && perSecond !== undefined && this.#requestsPerSecond === undefined) {
      this.#requestsPerSecond = perSecond;
      this.mirror.tighten();
      this.#collectGauges();
      return;
    }
    if (mayBeRequests) this.paces.requests.cut(nowMs);
    if (unit !== 'requests') this.paces.tokens.cut(nowMs);
  }

  #learn(sending: Sending, reports: readonly ReportedLimit[], accepted: boolean, nowMs: number): void {
    if (reports.length > 0 && this.mirror.observe(reports, sending, accepted, nowMs)) this.#collectGauges();
  }

  #collectGauges(): void {
    const gauges: Gauge[] = [{ meter: this.#pause, unit: 'requests', limit: 0 }];
    const limit = this.#requestsPerSecond;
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
