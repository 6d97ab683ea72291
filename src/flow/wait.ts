import type { Clock, Timer } from '../base/clock.ts';
import type { Census, Counted } from './census.ts';

/** One stretch of a job's waiting: its place in the census, and the timer for its deadline or its backoff. */
export class Wait implements Counted {
  heapIndex = -1;
  readonly tenant: string;
  readonly tenantLabel: string;
  readonly queuedAtMs: number;
  readonly bytes: number;
  readonly isRetry: boolean;
  readonly #census: Census;
  readonly #clock: Clock;
  readonly #sinceMs: number;
  readonly #timer: Timer;

  constructor(
    call: Omit<Counted, 'heapIndex'>,
    census: Census,
    clock: Clock,
    untilMs: number,
    then: () => void,
  ) {
    this.tenant = call.tenant;
    this.tenantLabel = call.tenantLabel;
    this.queuedAtMs = call.queuedAtMs;
    this.bytes = call.bytes;
    this.isRetry = call.isRetry;
    this.#census = census;
    this.#clock = clock;
    this.#sinceMs = clock.nowMs();
    this.#timer = clock.after(untilMs - this.#sinceMs, then);
    census.add(this);
  }

  get lastedMs(): number {
    return this.#clock.nowMs() - this.#sinceMs;
  }

  /** Returns how long it lasted. */
  end(): number {
    this.#timer.cancel();
    this.#census.remove(this);
    return this.lastedMs;
  }
}
