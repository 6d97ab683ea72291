import type { Charge, Decision, Meter, TakeOptions } from '../ledger.ts';
import type { Account } from './account.ts';
import { restorationOf } from './fallback.ts';
import { KINDS, STEP } from './protocol.ts';

export interface Take {
  readonly kind: 'take';
  readonly charges: readonly Charge[];
  readonly accounts: readonly Account[];
  readonly options: TakeOptions;
  readonly resolve: (decision: Decision) => void;
}

/** A correction of the charge made at `redisMs`, or without that, new spending. */
interface Change {
  readonly kind: 'change';
  readonly account: Account;
  readonly meter: Meter;
  readonly amount: number;
  readonly redisMs: number | undefined;
}

/** Reads a balance and states this replica's slots in it. `keepTurn` also renews its claim there. */
interface Visit {
  readonly kind: 'visit' | 'keepTurn';
  readonly account: Account;
}

export type Errand = Take | Change | Visit;

/** A batch holds Redis for a few milliseconds at most, and its keys must fit Lua's stack. */
const MOST_LINES = 500;
const MOST_STEP_VALUES = 10_000;

let batches = 0;

/** The errands of one round trip. Each account and meter is spelt out once, and steps refer to them by number. */
export class Batch {
  readonly takes: Take[] = [];
  /** One of each per line. */
  readonly accounts: Account[] = [];
  readonly names: string[] = [];
  readonly #id = ++batches;
  readonly #meters = new Map<Meter, number>();
  readonly #lines: number[] = [];
  readonly #steps: (number | number[])[] = [];
  readonly #rejoins: number;
  readonly #replicas: number;
  readonly #nowMs: number;
  #restoredValues = 0;

  constructor(rejoins: number, replicas: number, nowMs: number) {
    this.#rejoins = rejoins;
    this.#replicas = replicas;
    this.#nowMs = nowMs;
  }

  get isFull(): boolean {
    return this.names.length >= MOST_LINES || this.#steps.length + this.#restoredValues >= MOST_STEP_VALUES;
  }

  add(errand: Errand): void {
    if (errand.kind === 'take') this.#addTake(errand);
    else if (errand.kind === 'change') this.#addChange(errand);
    else {
      const line = this.#lineOf(errand.account, errand.account.meter);
      if (errand.kind === 'keepTurn') this.#steps.push(STEP.keepTurn, line);
    }
  }

  encode(): string {
    return JSON.stringify([Array.from(this.#meters.keys(), numbersOf), this.#lines, this.#steps]);
  }

  #addTake(take: Take): void {
    const { charges, accounts, options } = take;
    // A new line may bring steps of its own, which must come first.
    const lines = charges.map(({ meter }, index) => this.#lineOf(accounts[index] as Account, meter));
    this.#steps.push(STEP.take, options.waits ? 1 : 0, options.lateMs, charges.length);
    for (let index = 0; index < charges.length; index++) {
      this.#steps.push(lines[index] as number, (charges[index] as Charge).amount);
    }
    this.takes.push(take);
  }

  #addChange({ account, meter, amount, redisMs }: Change): void {
    const line = this.#lineOf(account, meter);
    account.unsent -= amount;
    // Sums of fractions may not come back to zero.
    if (Math.abs(account.unsent) < 1e-6) account.unsent = 0;
    if (redisMs === undefined) this.#steps.push(STEP.spend, line, amount);
    else this.#steps.push(STEP.adjust, line, amount, meter.kind === 'window' ? redisMs : 0);
  }

  #lineOf(account: Account, meter: Meter): number {
    const isInBatch = account.lineBatch === this.#id;
    if (isInBatch && account.lineMeter === meter) return account.line;
    if (!this.#meters.has(meter)) this.#meters.set(meter, this.#meters.size + 1);
    this.#lines.push(this.#meters.get(meter) as number, account.isKeyed ? 1 : 0);
    this.names.push(account.name);
    const line = this.accounts.push(account);
    account.lineBatch = this.#id;
    account.lineMeter = meter;
    account.line = line;
    if (!isInBatch) this.#introduce(account, line);
    return line;
  }

  #introduce(account: Account, line: number): void {
    const { meter, inheritsFrom } = account;
    if (meter.kind === 'slots') {
      account.unsent = 0;
      if (!account.isForgotten) this.#steps.push(STEP.hold, line, account.held);
      return;
    }
    if (inheritsFrom !== undefined) {
      const from = this.#lineOf(inheritsFrom, meter);
      this.#steps.push(STEP.inherit, line, from);
    }
    if (account.confirmedAfter === this.#rejoins) return;
    const { least, added } = restorationOf(account, this.#replicas, this.#nowMs);
    this.#steps.push(STEP.restore, line, least, added);
    this.#restoredValues += least.length + added.length;
  }
}

function numbersOf(meter: Meter): number[] {
  const kind = KINDS[meter.kind];
  if (meter.kind === 'bucket') return [kind, meter.capacity, meter.refillPerMs, meter.catchUpMs];
  if (meter.kind === 'window') return [kind, meter.limit, meter.periodMs];
  return meter.kind === 'slots' ? [kind, meter.limit] : [kind];
}
