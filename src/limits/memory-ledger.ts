import type { Clock } from '../base/clock.ts';
import { Book } from './book.ts';
import type {
  Charge,
  Decision,
  Grant,
  Ledger,
  LedgerEvents,
  Meter,
  PauseMeter,
  TakeOptions,
} from './ledger.ts';

/** The balances of one process. */
export class MemoryLedger implements Ledger {
  readonly replicas = 1;
  readonly #clock: Clock;
  readonly #books = new Map<string, Book>();
  #events: LedgerEvents | undefined;
  #maxKeys = Number.POSITIVE_INFINITY;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  configure(events: LedgerEvents, maxKeys: number): void {
    this.#events = events;
    this.#maxKeys = maxKeys;
    // Otherwise the books of limits that a reload removed would stay for ever.
    for (const [id, book] of this.#books) if (book.isRested(this.#clock.nowMs())) this.#books.delete(id);
  }

  take(charges: readonly Charge[], { lateMs }: TakeOptions): Decision {
    const nowMs = this.#clock.nowMs();
    let waitsMs: number[] | undefined;
    for (let index = 0; index < charges.length; index++) {
      const { meter, key, amount } = charges[index] as Charge;
      const book = this.#book(meter);
      const waitMs = book.rules.waitMs(book.read(key), meter, amount, nowMs, lateMs);
      if (waitMs > 0) {
        waitsMs ??= charges.map(() => 0);
        waitsMs[index] = waitMs;
      }
    }
    if (waitsMs !== undefined) return { granted: false, waitsMs };
    for (const { meter, key, amount } of charges) {
      if (meter.kind !== 'pause') this.#charge(meter, key, amount, nowMs, lateMs);
    }
    return { granted: true, atMs: nowMs };
  }

  adjust(grant: Grant, { meter, key }: Charge, delta: number): void {
    const nowMs = this.#clock.nowMs();
    const book = this.#book(meter);
    if (book.has(key)) {
      book.change(key, this.#maxKeys, nowMs, (balance) =>
        book.rules.adjust(balance, meter, delta, grant.atMs, nowMs),
      );
    } else if (delta > 0) this.#charge(meter, key, delta, nowMs, 0);
  }

  spend({ meter, key, amount }: Charge): void {
    this.#charge(meter, key, amount, this.#clock.nowMs(), 0);
  }

  pause(meter: PauseMeter, key: string, durationMs: number): void {
    this.spend({ meter, key, amount: durationMs });
  }

  used(meter: Meter, key: string | undefined): number {
    const book = this.#book(meter);
    return book.rules.used(book.read(key), this.#clock.nowMs());
  }

  async close(): Promise<void> {}

  #charge(meter: Meter, key: string | undefined, amount: number, nowMs: number, lateMs: number): void {
    const book = this.#book(meter);
    const charge = (balance: unknown) => book.rules.charge(balance, meter, amount, nowMs, lateMs);
    if (!book.change(key, this.#maxKeys, nowMs, charge)) this.#events?.overflowed(meter.id);
  }

  #book(meter: Meter): Book {
    let book = this.#books.get(meter.id);
    if (book === undefined) {
      book = new Book(meter.kind);
      this.#books.set(meter.id, book);
    }
    return book;
  }
}
