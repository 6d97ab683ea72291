import type { Outcome, Snapshot, UpstreamSnapshot } from '../flow/events.ts';
import type { AllCounters } from './counters.ts';
import type { Logger } from './logger.ts';
import { RESULT_OF, type Result } from './outcomes.ts';
import type { Counters } from './series.ts';
import { drainSeconds } from './state.ts';

/** A shorter wait is ordinary pacing, and not worth a line. */
const BACKLOG_AGE_MS = 5000;

/**
 * Says what has happened since it last spoke. It reads the counters and sees no call, so the log grows with time
 * and with the config, however many calls there are.
 */
export class DigestLog {
  readonly #logger: Logger;
  readonly #counters: AllCounters;
  readonly #reported = new WeakMap<object, number>();
  readonly #backlogged = new Set<string>();

  constructor(logger: Logger, counters: AllCounters) {
    this.#logger = logger;
    this.#counters = counters;
  }

  write(snapshot: Snapshot | undefined): void {
    this.#writeCalls();
    this.#writeFaults();
    for (const upstream of snapshot?.upstreams ?? []) this.#writeBacklog(upstream);
  }

  #writeCalls(): void {
    const ended = this.#increases(this.#counters.requests);
    const report = (result: Result, level: 'info' | 'warn', message: string) => {
      const rows = ended.filter(({ outcome }) => RESULT_OF[outcome as Outcome] === result);
      for (const upstream of new Set(rows.map((row) => row.upstream))) {
        const counts = rows.filter((row) => row.upstream === upstream).map((row) => [row.outcome, row.count]);
        this.#logger[level]({ upstream, ...Object.fromEntries(counts) }, message);
      }
    };
    report('lost', 'warn', 'Calls were lost');
    report('failed', 'info', 'Calls ended in errors');
    report('dropped', 'info', 'Rules dropped calls');
    for (const { upstream, status, count } of this.#increases(this.#counters.responses)) {
      if (status === '429') this.#logger.info({ upstream, count }, 'The provider answered 429');
    }
  }

  #writeFaults(): void {
    for (const { expression, fault, count } of this.#increases(this.#counters.expressionFaults)) {
      if (fault === 'failed') this.#logger.warn({ expression, count }, 'A CEL expression failed');
      else this.#logger.debug({ expression, count }, 'A CEL expression read something absent');
    }
    for (const overflow of this.#increases(this.#counters.keyOverflows)) {
      this.#logger.warn(overflow, 'A limit has too many live keys, so new ones share one bucket');
    }
  }

  #writeBacklog(upstream: UpstreamSnapshot): void {
    if (upstream.oldestAgeMs < BACKLOG_AGE_MS) {
      if (this.#backlogged.delete(upstream.name)) {
        this.#logger.info({ upstream: upstream.name }, 'The backlog has cleared');
      }
      return;
    }
    this.#backlogged.add(upstream.name);
    const drain = drainSeconds(upstream);
    this.#logger.info(
      {
        upstream: upstream.name,
        waiting: upstream.waiting,
        oldestSeconds: Math.round(upstream.oldestAgeMs / 1000),
        drainSeconds: drain && Math.round(drain),
        heldBy: Object.fromEntries(upstream.waitingBy),
      },
      'Calls are waiting',
    );
  }

  #increases<Label extends string>(family: Counters<Label>): (Record<Label, string> & { count: number })[] {
    return family.samples().flatMap(({ labels, value }) => {
      const count = value - (this.#reported.get(labels) ?? 0);
      this.#reported.set(labels, value);
      return count > 0 ? [{ ...labels, count }] : [];
    });
  }
}
