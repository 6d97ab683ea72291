import type { Enforcement, ReportedLimit, Unit } from '../../base/quota-terms.ts';
import type { Ledger, Meter } from '../../limits/ledger.ts';
import { type Allowance, bucketOf, quotaMeters, requestPace, windowOf } from '../../limits/shapes.ts';
import type { Gauge } from '../limiter.ts';
import { PeriodGuess } from './period-guess.ts';

/** Differences in a window smaller than this share of it are the error of estimates, not a neighbour. */
const WINDOW_NOISE_SHARE = 0.02;
/** Calls that may go at once under a learned limit, until the provider shows that it minds. */
const HANDFUL = 8;

/** What this process had done when a call was sent, against which that call's headers are read. */
export interface Then {
  readonly sequence: number;
  readonly agoMs: number;
  /** Charged since, net of settlements. */
  readonly chargedSince: number;
  /** Output that was reserved here but that the provider had yet to count. */
  readonly uncounted: number;
  /** What `LearnedLimit.mark` returned then. */
  readonly mark: number | undefined;
}

/** One limit that the provider reports, mirrored in the ledger and kept in step with each newer report. */
export class LearnedLimit {
  readonly unit: Unit;
  readonly isLong: boolean;
  gauges: readonly Gauge[] = [];
  allowance: Allowance;
  /** Reports of this unit in a row that described another period. */
  missed = 0;
  readonly #ledger: Ledger;
  readonly #key: string;
  readonly #guess = new PeriodGuess();
  #enforcement: Enforcement;
  #strict = false;
  /** The meter that spans the whole period, and so can be compared with `remaining`. */
  #mirror: Meter | undefined;
  #newestSequence = 0;
  #corrected = 0;

  constructor(id: string, key: string, unit: Unit, isLong: boolean, habit: Enforcement, ledger: Ledger) {
    this.unit = unit;
    this.isLong = isLong;
    this.allowance = { id, unit, amount: 0, periodMs: 0 };
    this.#enforcement = habit;
    this.#ledger = ledger;
    this.#key = key;
  }

  /** A window's own spending as a call is sent. A bucket needs none. */
  mark(): number | undefined {
    return this.#mirror?.kind === 'window'
      ? this.#ledger.used(this.#mirror, this.#key) - this.#corrected
      : undefined;
  }

  used(): number {
    return this.#mirror === undefined ? 0 : this.#ledger.used(this.#mirror, this.#key);
  }

  /** The provider refused a call within this limit, so it judges finer than its period. */
  tighten(): void {
    if (this.#strict) return;
    this.#strict = true;
    this.#shape();
  }

  /** Answers come out of order, and only a call sent later than the last one read has news. */
  observe(report: ReportedLimit, longPeriodMs: number | undefined, then: Then, nowMs: number): void {
    if (then.sequence < this.#newestSequence) return;
    this.#newestSequence = then.sequence;
    if (longPeriodMs === undefined) this.#guess.observe(report, nowMs);
    // Where only `remaining` is given, the most that was ever left is the best known floor for the limit.
    const amount = report.limit ?? Math.max(this.allowance.amount, report.remaining ?? 0);
    const periodMs = longPeriodMs ?? this.#guess.periodMs;
    const enforcement = this.isLong ? 'bucket' : (this.#guess.enforcement ?? this.#enforcement);
    const previous = this.#mirror;
    if (
      amount !== this.allowance.amount ||
      periodMs !== this.allowance.periodMs ||
      enforcement !== this.#enforcement
    ) {
      this.allowance = { ...this.allowance, amount, periodMs };
      this.#enforcement = enforcement;
      this.#shape();
    }
    const mirror = this.#mirror;
    if (mirror === undefined || report.remaining === undefined) return;
    const providerUsed = Math.max(0, amount - report.remaining) + then.uncounted;
    if (mirror.kind === 'bucket') this.#alignBucket(mirror, providerUsed, then);
    else if (previous?.kind === 'window') this.#alignWindow(mirror, providerUsed, then);
    else if (mirror.kind === 'window') {
      const resetMs = Math.min(mirror.periodMs, report.resetMs ?? mirror.periodMs) - then.agoMs;
      const known = this.#ledger.used(mirror, this.#key);
      if (resetMs > 0) this.#spend({ ...mirror, periodMs: resetMs }, Math.max(0, providerUsed - known));
      this.#spend(mirror, Math.max(0, then.chargedSince - Math.max(0, known - providerUsed)));
    }
  }

  #alignBucket(mirror: Meter, providerUsed: number, { agoMs, chargedSince }: Then): void {
    const refilled = (agoMs * this.allowance.amount) / this.allowance.periodMs;
    const used = this.#ledger.used(mirror, this.#key);
    const least = providerUsed + chargedSince - refilled;
    const most = Math.max(0, providerUsed - refilled) + Math.max(0, chargedSince);
    if (used < least) this.#spend(mirror, least - used);
    // What other replicas have sent since is unknown, so a surplus may be theirs.
    else if (used > most && this.#ledger.replicas === 1) this.#spend(mirror, most - used);
  }

  #alignWindow(mirror: Meter, providerUsed: number, { mark }: Then): void {
    if (mark === undefined) return;
    const unexplained = providerUsed - mark - this.#corrected - this.allowance.amount * WINDOW_NOISE_SHARE;
    if (unexplained <= 0) return;
    this.#corrected += unexplained;
    this.#spend(mirror, unexplained / this.#ledger.replicas);
  }

  #spend(meter: Meter, amount: number): void {
    if (amount !== 0) this.#ledger.spend({ meter, key: this.#key, amount });
  }

  #shape(): void {
    const { allowance, unit } = this;
    const meters = allowance.amount > 0 ? this.#meters() : [];
    this.#mirror = meters.at(-1);
    this.gauges = meters.map((meter) => ({ meter, unit, limit: allowance.amount }));
  }

  #meters(): Meter[] {
    const { allowance } = this;
    if (this.isLong) {
      const bucket = bucketOf(allowance, allowance.amount);
      return [{ ...bucket, id: `${bucket.id}.long` }];
    }
    if (this.unit !== 'requests') return quotaMeters(allowance, this.#enforcement);
    const pace = requestPace(allowance);
    const capacity = this.#strict
      ? pace.capacity
      : Math.max(pace.capacity, Math.min(HANDFUL, allowance.amount));
    const whole =
      this.#enforcement === 'bucket'
        ? bucketOf(allowance, allowance.amount)
        : windowOf(allowance, allowance.amount);
    return [{ ...pace, capacity }, whole];
  }
}
