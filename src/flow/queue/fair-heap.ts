import { Heap, type HeapItem } from '../../base/heap.ts';
import type { Shares } from './shares.ts';

export interface Ordered {
  /** Arrival less any head start. */
  readonly orderMs: number;
  readonly sequence: number;
}

export function isOlder(a: Ordered, b: Ordered): boolean {
  return a.orderMs === b.orderMs ? a.sequence < b.sequence : a.orderMs < b.orderMs;
}

export interface TenantItem extends HeapItem {
  readonly tenant: string;
  readonly head: Ordered;
}

interface Group<Item extends TenantItem> extends HeapItem {
  readonly tenant: string;
  readonly items: Heap<Item>;
  /** As last read; the true value can only be higher. */
  serviceMs: number;
  due: boolean;
}

const byHead = (a: TenantItem, b: TenantItem) => isOlder(a.head, b.head);
const byOldestItem = <Item extends TenantItem>(a: Group<Item>, b: Group<Item>) =>
  byHead(a.items.peek() as Item, b.items.peek() as Item);
const byService = <Item extends TenantItem>(a: Group<Item>, b: Group<Item>) =>
  a.serviceMs === b.serviceMs ? byOldestItem(a, b) : a.serviceMs < b.serviceMs;

/** Items in fair order: tenants that are due by their oldest item, then the others by least service. */
export class FairHeap<Item extends TenantItem> {
  readonly #groups = new Map<string, Group<Item>>();
  readonly #due = new Heap<Group<Item>>(byOldestItem);
  readonly #ahead = new Heap<Group<Item>>(byService);
  #shares: Shares | undefined;

  get isEmpty(): boolean {
    return this.#groups.size === 0;
  }

  add(item: Item): void {
    let group = this.#groups.get(item.tenant);
    if (group === undefined) {
      group = { tenant: item.tenant, items: new Heap<Item>(byHead), serviceMs: 0, due: true, heapIndex: -1 };
      this.#groups.set(item.tenant, group);
      group.items.add(item);
      this.#file(group);
    } else {
      group.items.add(item);
      this.#heapOf(group).update(group);
    }
  }

  remove(item: Item): void {
    const group = this.#groups.get(item.tenant) as Group<Item>;
    group.items.remove(item);
    if (group.items.size > 0) {
      this.#heapOf(group).update(group);
    } else {
      this.#heapOf(group).remove(group);
      this.#groups.delete(item.tenant);
    }
  }

  /** Call after the item's head changed. */
  update(item: Item): void {
    const group = this.#groups.get(item.tenant) as Group<Item>;
    group.items.update(item);
    this.#heapOf(group).update(group);
  }

  peek(shares: Shares): Item | undefined {
    if (shares !== this.#shares) {
      this.#shares = shares;
      for (const group of this.#groups.values()) this.#refile(group);
    }
    for (;;) {
      const ahead = this.#ahead.peek();
      const next =
        ahead !== undefined && ahead.serviceMs <= shares.frontierMs ? ahead : (this.#due.peek() ?? ahead);
      if (next === undefined) return undefined;
      const serviceMs = shares.serviceMs(next.tenant);
      const isDue = serviceMs <= shares.frontierMs;
      if (next.due ? isDue : !isDue && serviceMs === next.serviceMs) return next.items.peek();
      this.#refile(next);
    }
  }

  #heapOf(group: Group<Item>): Heap<Group<Item>> {
    return group.due ? this.#due : this.#ahead;
  }

  #file(group: Group<Item>): void {
    group.serviceMs = this.#shares?.serviceMs(group.tenant) ?? 0;
    group.due = group.serviceMs <= (this.#shares?.frontierMs ?? 0);
    this.#heapOf(group).add(group);
  }

  #refile(group: Group<Item>): void {
    this.#heapOf(group).remove(group);
    this.#file(group);
  }
}
