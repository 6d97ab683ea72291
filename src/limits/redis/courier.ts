import type { Batch, Errand, Take } from './batch.ts';
import type { Link, Reply } from './link.ts';
import { PRESENCE, type Presence } from './protocol.ts';

export interface Office {
  newBatch(): Batch;
  answered(batch: Batch, reply: Reply): void;
  /** Nothing more is sent. `takes` are all that were undecided, in the order of asking. */
  failed(error: Error, takes: readonly Take[]): void;
  /** Called once the promises of the last answer have been acted on, while no batch is out. */
  betweenBatches(): void;
}

/** How long a settlement waits for a take to travel with, so that the take does not find a batch in its way. */
const SETTLEMENT_WAIT_MS = 2;

/**
 * Carries errands to Redis, one batch at a time: all that gathered during this turn of the event loop, or during the
 * last round trip. So batches grow with the load, a lone call waits for no timer, and slots can be stated as totals.
 */
export class Courier {
  readonly #link: Link;
  readonly #office: Office;
  #errands: Errand[] = [];
  #chores: Iterator<Errand> | undefined;
  #presence: Presence = PRESENCE.check;
  #isBusy = false;
  #isDue = false;
  #settlementTimer: NodeJS.Timeout | undefined;
  #onIdle: (() => void) | undefined;

  constructor(link: Link, office: Office) {
    this.#link = link;
    this.#office = office;
  }

  get hasChores(): boolean {
    return this.#chores !== undefined;
  }

  add(errand: Errand): void {
    this.#errands.push(errand);
    this.stir();
  }

  addSettlement(errand: Errand): void {
    this.#errands.push(errand);
    this.#settlementTimer ??= setTimeout(() => this.stir(), SETTLEMENT_WAIT_MS);
  }

  /** Errands that may be very many, and so take only the room that others leave. */
  setChores(chores: Iterator<Errand>): void {
    this.#chores = chores;
    this.stir();
  }

  renewLease(): void {
    if (this.#presence === PRESENCE.check) this.#presence = PRESENCE.renew;
    this.stir();
  }

  /** Resolves when all errands are done, or have failed. */
  idle(): Promise<void> {
    this.#chores = undefined;
    return new Promise((resolve) => {
      this.#onIdle = resolve;
      this.stir();
    });
  }

  /** Makes sure that `betweenBatches` is called soon, and that all errands then leave. */
  stir(): void {
    this.#isDue = true;
    if (this.#isBusy) return;
    this.#isBusy = true;
    setImmediate(this.#run);
  }

  readonly #run = (): void => {
    this.#office.betweenBatches();
    const presence = this.#presence;
    const hasErrands = this.#isDue && this.#errands.length > 0;
    if (!hasErrands && this.#chores === undefined && presence === PRESENCE.check) {
      this.#isDue = false;
      this.#isBusy = false;
      this.#onIdle?.();
      return;
    }
    this.#presence = PRESENCE.check;
    const batch = this.#fill(this.#office.newBatch());
    this.#link.send(batch, presence).then(
      (reply) => {
        setImmediate(this.#run);
        this.#office.answered(batch, reply);
      },
      (error: Error) => {
        setImmediate(this.#run);
        const takes = batch.takes.concat(this.#errands.filter((errand) => errand.kind === 'take'));
        this.#errands = [];
        this.#cancelSettlementTimer();
        this.#chores = undefined;
        this.#presence = PRESENCE.check;
        this.#office.failed(error, takes);
      },
    );
  };

  #cancelSettlementTimer(): void {
    clearTimeout(this.#settlementTimer);
    this.#settlementTimer = undefined;
  }

  #fill(batch: Batch): Batch {
    this.#cancelSettlementTimer();
    let count = 0;
    while (count < this.#errands.length && !batch.isFull) batch.add(this.#errands[count++] as Errand);
    this.#errands = this.#errands.slice(count);
    this.#isDue = this.#errands.length > 0;
    while (this.#chores !== undefined && !batch.isFull) {
      const next = this.#chores.next();
      if (next.done) this.#chores = undefined;
      else batch.add(next.value);
    }
    return batch;
  }
}
