const FIRST_ALLOWANCE = 32;
/** About the time that a refusal takes to come back. A call not refused by then counts as accepted. */
const ROUND_MS = 250;
const COLD_AFTER_MS = 60_000;

/** Slow start for a provider whose limit is unknown: the calls of unknown fate double with each round that fills. */
export class Ramp {
  #allowance = FIRST_ALLOWANCE;
  #unconfirmed = 0;
  #roundStartMs = Number.NEGATIVE_INFINITY;
  #filled = false;

  holdMs(nowMs: number): number {
    this.#turn(nowMs);
    if (this.#unconfirmed < this.#allowance) return 0;
    this.#filled = true;
    return this.#roundStartMs + ROUND_MS - nowMs;
  }

  sent(nowMs: number): void {
    this.#turn(nowMs);
    this.#unconfirmed++;
  }

  /** Whether a call may be waiting for the room that this makes. */
  answered(sentAtMs: number): boolean {
    if (sentAtMs >= this.#roundStartMs && this.#unconfirmed > 0) this.#unconfirmed--;
    if (this.#filled) this.#allowance++;
    return this.#filled;
  }

  /** After a refusal, the first round is a single probe. */
  restart(): void {
    this.#allowance = 1;
    this.#unconfirmed = 0;
    this.#filled = false;
  }

  #turn(nowMs: number): void {
    const elapsedMs = nowMs - this.#roundStartMs;
    if (elapsedMs < ROUND_MS - 1e-4) return;
    if (elapsedMs > COLD_AFTER_MS) this.#allowance = FIRST_ALLOWANCE;
    else if (this.#filled) this.#allowance *= 2;
    this.#roundStartMs = nowMs;
    this.#unconfirmed = 0;
    this.#filled = false;
  }
}
