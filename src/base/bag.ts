export interface BagItem {
  /** Owned by the one bag that holds the item; -1 outside any. */
  bagIndex: number;
}

/**
 * A set in no order, for items that come and go with every call. A `Set` would do, but its discarded tables keep
 * their items alive until a full collection, which made garbage collection a third of the cost of a call.
 */
export class Bag<Item extends BagItem> {
  #items: Item[] = [];

  /** Changes as items leave; a loop that can remove them needs a copy. */
  get items(): readonly Item[] {
    return this.#items;
  }

  get size(): number {
    return this.#items.length;
  }

  add(item: Item): void {
    item.bagIndex = this.#items.length;
    // Many bags only ever hold one item, and a push would allocate room for seventeen.
    if (item.bagIndex === 0) this.#items = [item];
    else this.#items.push(item);
  }

  /** Whether it was here. */
  delete(item: Item): boolean {
    if (item.bagIndex < 0) return false;
    const last = this.#items.pop() as Item;
    if (last !== item) {
      this.#items[item.bagIndex] = last;
      last.bagIndex = item.bagIndex;
    }
    item.bagIndex = -1;
    return true;
  }
}
