import fc from 'fast-check';
import { expect, it } from 'vitest';
import { Heap } from '../../src/base/heap.ts';

it('always offers the least item, through any adds, removals and changes of key', () => {
  const step = fc.tuple(fc.constantFrom('add', 'add', 'remove', 'update'), fc.nat(), fc.nat(50));
  const property = fc.property(fc.array(step, { minLength: 1, maxLength: 200, size: 'max' }), (steps) => {
    const heap = new Heap();
    const items = [];
    for (const [action, pick, key] of steps) {
      const index = pick % items.length;
      if (action === 'add' || items.length === 0) {
        items.push({ key, heapIndex: -1 });
        heap.set(items.at(-1), key);
      } else if (action === 'remove') {
        heap.remove(items.splice(index, 1)[0]);
      } else {
        items[index].key = key;
        heap.set(items[index], key);
      }
      expect(heap.peek()?.key ?? Infinity).toBe(Math.min(...items.map((item) => item.key)));
    }
  });
  fc.assert(property, { seed: 1 });
});
