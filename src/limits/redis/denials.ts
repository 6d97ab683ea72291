import type { Charge } from '../ledger.ts';
import type { Account } from './account.ts';

interface Denied {
  readonly account: Account;
  readonly charge: Charge;
  readonly dueMs: number;
  /** Redis had no slot, as against this replica's share having none. */
  readonly needsSharedSlot: boolean;
}

/** The balances on which calls here wait, and which of them the scheduler should hear about. */
export class Denials {
  readonly #byName = new Map<string, Denied>();
  readonly #freed = new Set<string>();

  get anyFreed(): boolean {
    return this.#freed.size > 0;
  }

  add(account: Account, charge: Charge, dueMs: number, byRedis: boolean): void {
    const needsSharedSlot = byRedis && dueMs === Number.POSITIVE_INFINITY;
    this.#byName.set(account.name, { account, charge, dueMs, needsSharedSlot });
    // A refund made here while the denial was on its way.
    if (byRedis && account.unsent < 0) this.free(account.name);
  }

  /** A name may come before its denial, since messages and replies travel apart. */
  free(name: string): void {
    this.#freed.add(name);
  }

  freeAll(): void {
    for (const name of this.#byName.keys()) this.free(name);
  }

  /** Any reply that shows a free slot does the work of a lost message, and notices a lapsed lease. */
  sawSlots(account: Account, used: number): void {
    const denied = this.#byName.get(account.name);
    if (!denied?.needsSharedSlot || account.meter.kind !== 'slots') return;
    if (used + denied.charge.amount <= account.meter.limit) this.free(account.name);
  }

  /** The charges that may now pass, each once. */
  takeFreed(): Charge[] {
    const charges: Charge[] = [];
    for (const name of this.#freed) {
      const denied = this.#byName.get(name);
      if (denied !== undefined) charges.push(denied.charge);
      this.#byName.delete(name);
    }
    this.#freed.clear();
    return charges;
  }

  /** Forgets the waits that are over, and returns the accounts in which a slot is awaited from Redis. */
  review(nowMs: number): Account[] {
    const awaited: Account[] = [];
    for (const [name, { account, dueMs, needsSharedSlot }] of this.#byName) {
      if (needsSharedSlot) awaited.push(account);
      else if (dueMs <= nowMs || (dueMs === Number.POSITIVE_INFINITY && account.held === 0))
        this.#byName.delete(name);
    }
    return awaited;
  }
}
