import { getHeapSpaceStatistics, setFlagsFromString } from 'node:v8';

const LARGE_HEAP_BYTES = 48 * 1024 * 1024;
const CHECK_EVERY_MS = 5000;

/**
 * Left alone, V8 lets garbage grow to three times the live heap, and a sidecar is sized by its peak. The bound waits
 * until the heap is large, because in a small one every big request body would set off a full collection.
 */
export function boundHeapGrowth(): void {
  const timer = setInterval(() => {
    const oldSpace = getHeapSpaceStatistics().find((space) => space.space_name === 'old_space');
    if ((oldSpace?.space_used_size ?? 0) < LARGE_HEAP_BYTES) return;
    setFlagsFromString('--heap-growing-percent=50');
    clearInterval(timer);
  }, CHECK_EVERY_MS).unref();
}
