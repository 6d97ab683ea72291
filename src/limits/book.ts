import { BALANCE_RULES, type BalanceRules } from './balances.ts';
import type { Meter } from './ledger.ts';

/** Old keys looked at for each new one. More than one, so that rested keys go faster than new ones come. */
const SWEEP_STEPS = 3;
/** A book this small keeps its rested keys: they are likely to return, and opening one costs more than keeping it. */
const KEPT_KEYS = 2048;

/** One meter's balances by key. Only rested keys are forgotten, so no live limit is ever reset. */
export class Book {
  readonly rules: BalanceRules;
  readonly #byKey = new Map<string, unknown>();
  /** The balance of an unkeyed meter, or the overflow bucket of a keyed one. */
  readonly #shared: unknown;
  /** Slots must be freed where they were taken, and calls in flight already bound their keys. */
  readonly #bounded: boolean;
  #sweep: Iterator<[string, unknown]> | undefined;

  constructor(kind: Meter['kind']) {
    this.rules = BALANCE_RULES[kind];
    this.#shared = this.rules.rested();
    this.#bounded = kind !== 'slots';
  }

  /** A new key reads the overflow bucket, where its earlier spending may have gone. */
  read(key: string | undefined): unknown {
    return key === undefined ? this.#shared : (this.#byKey.get(key) ?? this.#shared);
  }

  /** Whether `balance`, as read for `key`, is the key's own to change. */
  owns(key: string | undefined, balance: unknown): boolean {
    return key === undefined || balance !== this.#shared;
  }

  /** Gives a new key its own balance after `change`. False when the book is full and the overflow bucket took it. */
  open(key: string, maxKeys: number, nowMs: number, change: (balance: unknown) => void): boolean {
    if (this.#byKey.size >= Math.min(KEPT_KEYS, maxKeys)) this.#forgetRested(nowMs);
    if (this.#bounded && this.#byKey.size >= maxKeys) {
      change(this.#shared);
      return false;
    }
    const balance = this.rules.copy(this.#shared);
    change(balance);
    this.#byKey.set(key, this.rules.copy(balance));
    return true;
  }

  isRested(nowMs: number): boolean {
    for (const balance of this.#byKey.values()) if (this.rules.used(balance, nowMs) > 0) return false;
    return this.rules.used(this.#shared, nowMs) <= 0;
  }

  #forgetRested(nowMs: number): void {
    for (let step = 0; step < SWEEP_STEPS; step++) {
      this.#sweep ??= this.#byKey.entries();
      const next = this.#sweep.next();
      if (next.done) this.#sweep = undefined;
      else if (this.rules.used(next.value[1], nowMs) <= 0) this.#byKey.delete(next.value[0]);
    }
  }
}
