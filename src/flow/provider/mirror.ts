import type { Charging, Failure, ReportedLimit } from '../../base/quota-terms.ts';
import type { Upstream } from '../../config/policy.ts';
import type { Ledger } from '../../limits/ledger.ts';
import type { Cost } from '../token-cost.ts';
import { LearnedLimit } from './learned-limit.ts';
import { longPeriodMs } from './period-guess.ts';

/** A provider may report its daily and its minute's limit by turns, so one is forgotten only after a long absence. */
const FORGOTTEN_AFTER_REPORTS = 20;

/** An attempt, and the totals as it was sent. */
export interface Mark {
  readonly sequence: number;
  readonly atMs: number;
  readonly cost: Cost;
  readonly charged: Cost;
  readonly unfinishedOutputTokens: number;
  readonly windows: ReadonlyMap<LearnedLimit, number | undefined> | undefined;
}

/** The limits that the provider reports for one credential and model, and how it turns out to charge. */
export class Mirror {
  limits: readonly LearnedLimit[] = [];
  readonly #id: string;
  readonly #key: string;
  readonly #context: { readonly config: Upstream; readonly ledger: Ledger };
  #charged: Cost = { requests: 0, tokens: 0, inputTokens: 0, outputTokens: 0 };
  #unfinishedOutputTokens = 0;
  /** Replaces the configured rule once headers have shown that output caps are not charged. */
  #uncapped: Charging | undefined;

  constructor(id: string, key: string, context: { readonly config: Upstream; readonly ledger: Ledger }) {
    this.#id = id;
    this.#key = key;
    this.#context = context;
  }

  get charging(): Charging {
    const { charging } = this.#context.config;
    return (charging.output === 'larger' && this.#uncapped) || charging;
  }

  sent(sequence: number, cost: Cost, atMs: number): Mark {
    this.#add(cost, 1);
    this.#unfinishedOutputTokens += cost.outputTokens;
    let windows: Map<LearnedLimit, number | undefined> | undefined;
    for (const limit of this.limits) {
      const mark = limit.mark();
      if (mark !== undefined) windows = (windows ?? new Map()).set(limit, mark);
    }
    return {
      sequence,
      atMs,
      cost,
      charged: this.#charged,
      unfinishedOutputTokens: this.#unfinishedOutputTokens,
      windows,
    };
  }

  settled(reserved: Cost, final: Cost): void {
    this.#add(reserved, -1);
    this.#add(final, 1);
    this.#unfinishedOutputTokens -= reserved.outputTokens;
  }

  /** Its charge stays in the totals: they err high until the next report, which is the safe side. */
  refused(reserved: Cost, failure: Failure): void {
    this.#unfinishedOutputTokens -= reserved.outputTokens;
    if (failure.unit === 'tokens') this.#uncapped = undefined;
  }

  tighten(): void {
    for (const limit of this.limits) limit.tighten();
  }

  /** Whether the limits' gauges changed. */
  observe(reports: readonly ReportedLimit[], sent: Mark, accepted: boolean, nowMs: number): boolean {
    let changed = false;
    for (const report of reports) {
      if (report.limit === undefined && report.remaining === undefined) continue;
      const { unit } = report;
      const periodMs = longPeriodMs(report);
      if (reports.some((other) => isTighter(other, report))) continue;
      const before = this.limits;
      const limit = this.#limitFor(report, periodMs !== undefined);
      const { gauges } = limit;
      const countsOutputLate =
        this.charging.output === 'actual' && (unit === 'tokens' || unit === 'outputTokens');
      const reading = {
        report,
        longPeriodMs: periodMs,
        sequence: sent.sequence,
        sentAtMs: sent.atMs,
        charged: sent.charged[unit],
        uncounted: countsOutputLate ? sent.unfinishedOutputTokens : 0,
        mark: sent.windows?.get(limit),
      };
      limit.observe(reading, this.#charged[unit], nowMs);
      changed ||= limit.gauges !== gauges || this.limits !== before;
      if (accepted) this.#checkCapRule(report, sent.cost);
    }
    return changed;
  }

  /** A call cannot have cost more than was missing from the limit just after it. */
  #checkCapRule({ unit, limit, remaining }: ReportedLimit, cost: Cost): void {
    if (unit !== 'tokens' || limit === undefined || remaining === undefined || this.#uncapped) return;
    const capDecided = cost.outputTokens > 2 * cost.inputTokens;
    if (capDecided && limit - remaining < cost.tokens / 2)
      this.#uncapped = { ...this.charging, output: 'none' };
  }

  #limitFor({ unit }: ReportedLimit, isLong: boolean): LearnedLimit {
    let found: LearnedLimit | undefined;
    for (const limit of this.limits) {
      if (limit.unit !== unit) continue;
      if (limit.isLong === isLong) found = limit;
      else if (++limit.missed > FORGOTTEN_AFTER_REPORTS)
        this.limits = this.limits.filter((each) => each !== limit);
    }
    if (found === undefined) {
      const { config, ledger } = this.#context;
      found = new LearnedLimit(this.#id, this.#key, unit, isLong, config.enforcement, ledger);
      this.limits = [...this.limits, found];
    }
    found.missed = 0;
    return found;
  }

  #add(cost: Cost, sign: number): void {
    const total = this.#charged;
    this.#charged = {
      requests: total.requests + sign * cost.requests,
      tokens: total.tokens + sign * cost.tokens,
      inputTokens: total.inputTokens + sign * cost.inputTokens,
      outputTokens: total.outputTokens + sign * cost.outputTokens,
    };
  }
}

/** Of two limits alike, such as an organisation's and a project's, only the lower is mirrored. */
function isTighter(a: ReportedLimit, b: ReportedLimit): boolean {
  if (a === b || a.unit !== b.unit || (longPeriodMs(a) === undefined) !== (longPeriodMs(b) === undefined))
    return false;
  const rate = ({ limit = Number.POSITIVE_INFINITY, periodMs = 60_000 }: ReportedLimit) => limit / periodMs;
  return rate(a) < rate(b);
}
