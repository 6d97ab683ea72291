import { hash } from 'node:crypto';
import type { Clock } from '../../base/clock.ts';
import type { Meter } from '../ledger.ts';
import { Account } from './account.ts';

/** Old keys looked at for each new one. More than one, so that rested keys go faster than new ones come. */
const SWEEP_STEPS = 3;
/** Up to this many, rested keys are kept, which saves hashing them again. */
const KEPT_KEYS = 2048;
/** A meter with so few keys is a quota or the like, which one busy replica can spend unseen by an idle one. */
const FOLLOWED_KEYS = 32;

interface Shelf {
  readonly name: string;
  readonly byKey: Map<string | undefined, Account>;
  overflow: Account | undefined;
  sweep: Iterator<[string | undefined, Account]> | undefined;
}

/** Ids hold CEL source and keys hold callers' text, so Redis sees neither. */
function digest(text: string): string {
  return hash('sha256', text, 'base64url').slice(0, 22);
}

/** The accounts of every meter. Only rested ones are forgotten, and past `maxKeys` new keys share one. */
export class Accounts {
  /** How often this replica has come back to Redis. An account that was last confirmed before that must be restored. */
  rejoins = 0;
  readonly #namespace: string;
  readonly #clock: Clock;
  readonly #shelves = new Map<string, Shelf>();
  #maxKeys = Number.POSITIVE_INFINITY;
  #onOverflow: ((meterId: string) => void) | undefined;

  constructor(namespace: string, clock: Clock) {
    this.#namespace = namespace;
    this.#clock = clock;
  }

  configure(maxKeys: number, onOverflow: (meterId: string) => void): void {
    this.#maxKeys = maxKeys;
    this.#onOverflow = onOverflow;
    const nowMs = this.#clock.nowMs();
    // Otherwise the accounts of limits that a reload removed would stay for ever.
    for (const [id, shelf] of this.#shelves) {
      const accounts = [...accountsOn(shelf)];
      if (!accounts.every((account) => account.isRested(nowMs))) continue;
      for (const account of accounts) account.isForgotten = true;
      this.#shelves.delete(id);
    }
  }

  find(meter: Meter, key: string | undefined): Account | undefined {
    const shelf = this.#shelves.get(meter.id);
    return shelf?.byKey.get(key) ?? shelf?.overflow;
  }

  open(meter: Meter, key: string | undefined): Account {
    let shelf = this.#shelves.get(meter.id);
    if (shelf === undefined) {
      const name = `${this.#namespace}:${meter.kind}:${digest(meter.id)}`;
      shelf = { name, byKey: new Map(), overflow: undefined, sweep: undefined };
      this.#shelves.set(meter.id, shelf);
    }
    return shelf.byKey.get(key) ?? this.#add(shelf, meter, key);
  }

  *all(): Generator<Account> {
    for (const shelf of this.#shelves.values()) yield* accountsOn(shelf);
  }

  /** The accounts to keep up with even while this replica does not use them. */
  *followed(): Generator<Account> {
    for (const { byKey } of this.#shelves.values()) {
      if (byKey.size > FOLLOWED_KEYS) continue;
      for (const account of byKey.values())
        if (!account.isWhole && account.meter.kind !== 'slots') yield account;
    }
  }

  #add(shelf: Shelf, meter: Meter, key: string | undefined): Account {
    const nowMs = this.#clock.nowMs();
    if (shelf.byKey.size >= Math.min(KEPT_KEYS, this.#maxKeys)) forgetRested(shelf, nowMs);
    // Slots must be freed where they were taken, and calls in flight already bound their keys.
    if (key !== undefined && meter.kind !== 'slots' && shelf.byKey.size >= this.#maxKeys) {
      this.#onOverflow?.(meter.id);
      shelf.overflow ??= new Account(`${shelf.name}:overflow`, true, meter, this.rejoins);
      return shelf.overflow;
    }
    // Joined, since a string built with + would keep its parts, and be flattened for every batch.
    const name = key === undefined ? shelf.name : [shelf.name, digest(key)].join(':');
    const account = new Account(name, key !== undefined, meter, this.rejoins);
    const { overflow } = shelf;
    if (key !== undefined && overflow !== undefined && !overflow.isRested(nowMs)) {
      account.inheritsFrom = overflow;
      account.known = account.rules.copy(overflow.solo?.assumed ?? overflow.known);
    }
    shelf.byKey.set(key, account);
    return account;
  }
}

function* accountsOn({ byKey, overflow }: Shelf): Generator<Account> {
  if (overflow !== undefined) yield overflow;
  yield* byKey.values();
}

function forgetRested(shelf: Shelf, nowMs: number): void {
  for (let step = 0; step < SWEEP_STEPS; step++) {
    shelf.sweep ??= shelf.byKey.entries();
    const next = shelf.sweep.next();
    if (next.done) shelf.sweep = undefined;
    else if (next.value[1].isRested(nowMs)) {
      next.value[1].isForgotten = true;
      shelf.byKey.delete(next.value[0]);
    }
  }
}
