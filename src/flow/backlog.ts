import { Heap, type HeapItem } from '../base/heap.ts';

export interface Held extends HeapItem {
  readonly tenant: string;
  readonly sequence: number;
  readonly bytes: number;
  /** Refuses the call, which takes it out of the backlog. */
  evict(bound: 'maxCalls' | 'maxBytes'): void;
}

interface Holding {
  readonly calls: Heap<Held>;
  bytes: number;
  readonly places: readonly [Place, Place];
}

interface Place extends HeapItem {
  readonly holding: () => Holding;
}

export interface Bounds {
  readonly maxCalls: number;
  readonly maxBytes: number;
}

const isNewer = (a: Held, b: Held) => a.sequence > b.sequence;

/** Of two tenants that hold the same, the one with the newest call loses it. */
function heaviestBy(size: (holding: Holding) => number): Heap<Place> {
  return new Heap<Place>((first, second) => {
    const [a, b] = [first.holding(), second.holding()];
    return size(a) === size(b) ? isNewer(a.calls.peek() as Held, b.calls.peek() as Held) : size(a) > size(b);
  });
}

/** Every caller that waits, in a debounce, in the queue or for a retry, held within the queue's bounds. */
export class Backlog {
  calls = 0;
  bytes = 0;
  readonly #byTenant = new Map<string, Holding>();
  readonly #heaviest = [
    heaviestBy((holding) => holding.calls.size),
    heaviestBy((holding) => holding.bytes),
  ] as const;

  add(held: Held): void {
    if (held.heapIndex >= 0) return;
    const holding = this.#byTenant.get(held.tenant) ?? this.#open(held.tenant);
    holding.calls.add(held);
    this.#changed(holding, held, 1);
  }

  remove(held: Held): void {
    if (held.heapIndex < 0) return;
    const holding = this.#byTenant.get(held.tenant) as Holding;
    holding.calls.remove(held);
    if (holding.calls.size === 0) this.#byTenant.delete(held.tenant);
    this.#changed(holding, held, -1);
  }

  /** While a bound is passed, the tenant that holds the most of it loses its newest call. */
  enforce({ maxCalls, maxBytes }: Bounds): void {
    while (this.calls > maxCalls || this.bytes > maxBytes) {
      const overCalls = this.calls > maxCalls;
      const newest = this.#heaviest[overCalls ? 0 : 1].peek()?.holding().calls.peek() as Held;
      newest.evict(overCalls ? 'maxCalls' : 'maxBytes');
    }
  }

  #open(tenant: string): Holding {
    const place = (): Place => ({ heapIndex: -1, holding: () => holding });
    const holding: Holding = { calls: new Heap(isNewer), bytes: 0, places: [place(), place()] };
    this.#byTenant.set(tenant, holding);
    return holding;
  }

  #changed(holding: Holding, held: Held, sign: 1 | -1): void {
    this.calls += sign;
    this.bytes += sign * held.bytes;
    holding.bytes += sign * held.bytes;
    this.#heaviest.forEach((heap, index) => {
      const place = holding.places[index] as Place;
      if (holding.calls.size === 0) heap.remove(place);
      else if (place.heapIndex < 0) heap.add(place);
      else heap.update(place);
    });
  }
}
