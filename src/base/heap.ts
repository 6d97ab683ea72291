export interface HeapItem {
  /** Owned by the one heap that holds the item; -1 outside any. */
  heapIndex: number;
}

const CHILDREN = 4;

/**
 * A min-heap by a key and a tie-breaker, whose items know their place, so that any of them leaves in logarithmic time.
 * The keys lie side by side in one array, because in a large heap following a pointer costs more than comparing.
 */
export class Heap<Item extends HeapItem> {
  #items: Item[] = [];
  #keys: number[] = [];

  get size(): number {
    return this.#items.length;
  }

  /** The key of the first item; the heap must not be empty. */
  get firstKey(): number {
    return this.#keys[0] as number;
  }

  get firstTie(): number {
    return this.#keys[1] as number;
  }

  peek(): Item | undefined {
    return this.#items[0];
  }

  /** Adds the item, or moves it if it is here already. */
  set(item: Item, key: number, tie = 0): void {
    if (this.#items.length === 0) {
      // Most heaps only ever hold one item, and a push would allocate room for seventeen.
      this.#items = [item];
      this.#keys = [key, tie];
      item.heapIndex = 0;
      return;
    }
    if (item.heapIndex < 0) {
      item.heapIndex = this.#items.push(item) - 1;
      this.#keys.push(key, tie);
    }
    this.#settle(item, key, tie);
  }

  remove(item: Item): void {
    const last = this.#items.pop() as Item;
    const tie = this.#keys.pop() as number;
    const key = this.#keys.pop() as number;
    if (last !== item) {
      last.heapIndex = item.heapIndex;
      this.#settle(last, key, tie);
    }
    item.heapIndex = -1;
  }

  #settle(item: Item, key: number, tie: number): void {
    const keys = this.#keys;
    const { length } = this.#items;
    let index = item.heapIndex;
    while (index > 0) {
      const parent = Math.floor((index - 1) / CHILDREN);
      if (!precedes(key, tie, keys[2 * parent] as number, keys[2 * parent + 1] as number)) break;
      index = this.#move(parent, index);
    }
    for (;;) {
      let least = index;
      let leastKey = key;
      let leastTie = tie;
      const end = Math.min(CHILDREN * (index + 1) + 1, length);
      for (let child = CHILDREN * index + 1; child < end; child++) {
        if (!precedes(keys[2 * child] as number, keys[2 * child + 1] as number, leastKey, leastTie)) continue;
        least = child;
        leastKey = keys[2 * child] as number;
        leastTie = keys[2 * child + 1] as number;
      }
      if (least === index) break;
      index = this.#move(least, index);
    }
    this.#place(item, key, tie, index);
  }

  /** Returns the place that this vacates. */
  #move(from: number, to: number): number {
    this.#place(
      this.#items[from] as Item,
      this.#keys[2 * from] as number,
      this.#keys[2 * from + 1] as number,
      to,
    );
    return from;
  }

  #place(item: Item, key: number, tie: number, index: number): void {
    this.#items[index] = item;
    this.#keys[2 * index] = key;
    this.#keys[2 * index + 1] = tie;
    item.heapIndex = index;
  }
}

function precedes(key: number, tie: number, otherKey: number, otherTie: number): boolean {
  return key < otherKey || (key === otherKey && tie < otherTie);
}
