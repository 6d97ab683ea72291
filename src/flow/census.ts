import { Heap, type HeapItem } from '../base/heap.ts';

/** A call in the queue or between attempts. Its fields do not change while it is counted. */
export interface Counted extends HeapItem {
  readonly tenant: string;
  readonly tenantLabel: string;
  readonly queuedAtMs: number;
  readonly bytes: number;
  readonly isRetry: boolean;
}

export interface TenantCount {
  readonly calls: Heap<Counted>;
  bytes: number;
}

export type JobState = keyof Census['byState'];

/** Running totals of one upstream's calls, so that a snapshot never walks the queue. */
export class Census {
  /** Jobs at the provider or in backoff, and callers in a debounce. */
  readonly byState = { debouncing: 0, queued: 0, running: 0, backoff: 0, ended: 0 };
  waiting = 0;
  retrying = 0;
  readonly tenants = new Map<string, TenantCount>();

  add(call: Counted): void {
    let count = this.tenants.get(call.tenant);
    if (count === undefined) {
      count = { calls: new Heap(), bytes: 0 };
      this.tenants.set(call.tenant, count);
    }
    count.calls.set(call, call.queuedAtMs);
    this.#tally(count, call, 1);
  }

  remove(call: Counted): void {
    const count = this.tenants.get(call.tenant) as TenantCount;
    count.calls.remove(call);
    if (count.calls.size === 0) this.tenants.delete(call.tenant);
    this.#tally(count, call, -1);
  }

  #tally(count: TenantCount, call: Counted, sign: 1 | -1): void {
    count.bytes += sign * call.bytes;
    this.waiting += sign;
    if (call.isRetry) this.retrying += sign;
  }
}
