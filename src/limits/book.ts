import { BALANCE_RULES, type BalanceRules } from './balances.ts';
import type { Meter } from './ledger.ts';

/** Old keys looked at for each new one. More than one, so that rested keys go faster than new ones come. */
const SWEEP_STEPS = 3;
/** A book this small keeps its rested keys: they are likely to return, and opening one costs more than keeping it. */
const KEPT_KEYS = 2048;

/** One meter's balances by key. Only rested keys are forgotten, so no live limit is ever reset. */
export class Book {
  readonly rules: BalanceRules;
  readonly #packedByKey = new Map<string, unknown>();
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

  has(key: string | undefined): boolean {
    return key === undefined || this.#packedByKey.has(key);
  }

  /** A new key reads the overflow bucket, where its earlier spending may have gone. */
  read(key: string | undefined): unknown {
    const packed = key === undefined ? undefined : this.#packedByKey.get(key);
    return packed === undefined ? this.#shared : this.rules.unpack(packed);
  }

  /** False when the key is new, the book is full and the overflow bucket took the change. */
  change(
    key: string | undefined,
    maxKeys: number,
    nowMs: number,
    change: (balance: unknown) => void,
  ): boolean {
    const packed = key === undefined ? undefined : this.#packedByKey.get(key);
    if (key === undefined || (packed === undefined && !this.#makeRoom(maxKeys, nowMs))) {
      change(this.#shared);
      return key === undefined;
    }
    const balance = packed === undefined ? this.rules.copy(this.#shared) : this.rules.unpack(packed);
    change(balance);
    const repacked = this.rules.pack(balance);
    if (repacked !== packed) this.#packedByKey.set(key, repacked);
    return true;
  }

  isRested(nowMs: number): boolean {
    for (const packed of this.#packedByKey.values()) if (this.#isLive(packed, nowMs)) return false;
    return this.rules.used(this.#shared, nowMs) <= 0;
  }

  #makeRoom(maxKeys: number, nowMs: number): boolean {
    const byKey = this.#packedByKey;
    for (let step = 0; step < SWEEP_STEPS && byKey.size >= Math.min(KEPT_KEYS, maxKeys); step++) {
      this.#sweep ??= byKey.entries();
      const next = this.#sweep.next();
      if (next.done) this.#sweep = undefined;
      else if (!this.#isLive(next.value[1], nowMs)) byKey.delete(next.value[0]);
    }
    return !this.#bounded || byKey.size < maxKeys;
  }

  #isLive(packed: unknown, nowMs: number): boolean {
    return this.rules.used(this.rules.unpack(packed), nowMs) > 0;
  }
}
