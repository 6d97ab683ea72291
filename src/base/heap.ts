export interface HeapItem {
  /** Owned by the one heap that holds the item; -1 outside any. */
  heapIndex: number;
}

/** A binary min-heap whose items know their place, so that any of them leaves in logarithmic time. */
export class Heap<Item extends HeapItem> {
  readonly #items: Item[] = [];
  readonly #precedes: (a: Item, b: Item) => boolean;

  constructor(precedes: (a: Item, b: Item) => boolean) {
    this.#precedes = precedes;
  }

  get size(): number {
    return this.#items.length;
  }

  peek(): Item | undefined {
    return this.#items[0];
  }

  add(item: Item): void {
    item.heapIndex = this.#items.push(item) - 1;
    this.update(item);
  }

  remove(item: Item): void {
    const last = this.#items.pop() as Item;
    if (last !== item) {
      last.heapIndex = item.heapIndex;
      this.update(last);
    }
    item.heapIndex = -1;
  }

  /** Restores the order after the item's sort key changed. */
  update(item: Item): void {
    const items = this.#items;
    let index = item.heapIndex;
    while (index > 0) {
      const parent = items[(index - 1) >> 1] as Item;
      if (!this.#precedes(item, parent)) break;
      this.#place(parent, index);
      index = (index - 1) >> 1;
    }
    for (let left = 2 * index + 1; left < items.length; left = 2 * index + 1) {
      const takeRight =
        left + 1 < items.length && this.#precedes(items[left + 1] as Item, items[left] as Item);
      const childIndex = takeRight ? left + 1 : left;
      const child = items[childIndex] as Item;
      if (!this.#precedes(child, item)) break;
      this.#place(child, index);
      index = childIndex;
    }
    this.#place(item, index);
  }

  #place(item: Item, index: number): void {
    this.#items[index] = item;
    item.heapIndex = index;
  }
}
