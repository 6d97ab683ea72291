import type { Enforcement, ReportedLimit } from '../../base/quota-terms.ts';
import { MINUTE_MS } from '../../limits/shapes.ts';

const HOUR_MS = 60 * MINUTE_MS;
const DAY_MS = 24 * HOUR_MS;
/** A minute's bucket can be in debt and reset later than a minute, but not this late. */
const LONGEST_MINUTE_RESET_MS = 5 * MINUTE_MS;

/** The period of a bucket that would have given this report. */
function bucketPeriodMs({ limit, remaining, resetMs }: ReportedLimit): number | undefined {
  if (limit === undefined || remaining === undefined || !resetMs || remaining >= limit) return undefined;
  return (resetMs * limit) / (limit - remaining);
}

function isNear(valueMs: number | undefined, periodMs: number, tolerance: number): boolean {
  return valueMs !== undefined && Math.abs(valueMs / periodMs - 1) <= tolerance;
}

/** The period of a report that describes a limit of more than a minute, such as a daily one; otherwise undefined. */
export function longPeriodMs(report: ReportedLimit): number | undefined {
  if (report.periodMs !== undefined) return report.periodMs > MINUTE_MS ? report.periodMs : undefined;
  const impliedMs = bucketPeriodMs(report);
  const resetMs = report.resetMs ?? 0;
  // A minute's window with little used implies a long period too, and gives itself away by resetting in a minute.
  if (isNear(impliedMs, DAY_MS, 0.05) && !isNear(resetMs, MINUTE_MS, 0.02)) return DAY_MS;
  if (resetMs <= LONGEST_MINUTE_RESET_MS) return undefined;
  return resetMs <= HOUR_MS ? HOUR_MS : Math.max(DAY_MS, resetMs);
}

/** Works out from reset headers how a limit of a minute or less is enforced, and over what period. */
export class PeriodGuess {
  #statedMs: number | undefined;
  /** Above zero when most recent resets fit a minute's bucket, below when they do not. */
  #bucketVotes = 0;
  #longestResetMs = 0;
  #firstAtMs: number | undefined;
  #watchedMs = 0;

  get enforcement(): Enforcement | undefined {
    if (this.#bucketVotes === 0) return undefined;
    return this.#bucketVotes > 0 ? 'bucket' : 'window';
  }

  get periodMs(): number {
    if (this.#statedMs !== undefined) return this.#statedMs;
    // Too short a guess is put right by the next longer reset. Too long a one would never be noticed.
    const isShort =
      this.#bucketVotes <= -3 &&
      this.#longestResetMs < MINUTE_MS / 2 &&
      this.#watchedMs > 2 * this.#longestResetMs;
    return isShort ? Math.ceil(this.#longestResetMs / 1000) * 1000 : MINUTE_MS;
  }

  observe(report: ReportedLimit, nowMs: number): void {
    this.#statedMs = report.periodMs;
    const impliedMs = bucketPeriodMs(report);
    if (impliedMs === undefined || report.resetMs === undefined) return;
    this.#firstAtMs ??= nowMs;
    this.#watchedMs = nowMs - this.#firstAtMs;
    this.#longestResetMs = Math.max(this.#longestResetMs, report.resetMs);
    const periodMs = report.periodMs ?? MINUTE_MS;
    const bucketResetMs = (report.resetMs * periodMs) / impliedMs;
    if (isNear(impliedMs, periodMs, 0.1)) {
      // A nearly full window resets like a bucket, so only a report with room left can speak for a bucket.
      if (bucketResetMs < 0.8 * periodMs) this.#bucketVotes = Math.min(10, this.#bucketVotes + 1);
    } else if (report.periodMs === undefined || Math.abs(report.resetMs - bucketResetMs) > 0.25 * periodMs) {
      // Providers that state the period round their resets, and date them from the answer.
      if (report.periodMs === undefined || report.resetMs > bucketResetMs) {
        this.#bucketVotes = Math.max(-10, this.#bucketVotes - 1);
      }
    }
  }
}
