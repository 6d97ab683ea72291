/**
 * Ten minutes at twice the quota, with unruly callers and a faulty provider in the proxy's own process.
 * Usage: node --expose-gc --import tsx bench/soak.ts [SECONDS] [SEED]
 */
import { QUOTA_PER_SECOND, runChaos } from './chaos/run.ts';

const SAMPLES = 20;
/** Per call, so that the verdict does not depend on the length of the run. Any leaked object is larger. */
const MOST_GROWTH_BYTES_PER_CALL = 32;
/** The calls in hand differ from one sample to the next by about this much. */
const NOISE_BYTES = 2e6;

const [seconds = 600, seed = 1] = process.argv.slice(2).map(Number);
const { gc } = globalThis;
if (gc === undefined || !Number.isInteger(seconds / SAMPLES) || seconds <= 0) {
  throw new Error(`Run with --expose-gc, for a multiple of ${SAMPLES} seconds.`);
}

const megabytes = (bytes: number) => `${(bytes / 1e6).toFixed(1)} MB`;
const heaps: number[] = [];
const report = await runChaos({
  seed,
  seconds,
  onSecond(second) {
    if (second % (seconds / SAMPLES) !== 0) return;
    gc();
    const { heapUsed, arrayBuffers, rss } = process.memoryUsage();
    heaps.push(heapUsed);
    console.log(
      `${second} s: heap ${megabytes(heapUsed)}, buffers ${megabytes(arrayBuffers)}, resident ${megabytes(rss)}`,
    );
  },
});

// The first quarter is warm-up.
const lowestIn = (quarter: number) =>
  Math.min(...heaps.slice((quarter * SAMPLES) / 4, ((quarter + 1) * SAMPLES) / 4));
const growthBytes = lowestIn(3) - lowestIn(1);
const callsBetween = (seconds / 2) * 2 * QUOTA_PER_SECOND;
const isFlat = growthBytes <= Math.max(MOST_GROWTH_BYTES_PER_CALL * callsBetween, NOISE_BYTES);
const passed = isFlat && Object.values(report.faults).every((count) => count === 0);
console.log(report);
console.log(
  `The heap grew by ${megabytes(growthBytes)} over ${callsBetween} calls. ${passed ? 'Passed.' : 'FAILED.'}`,
);
process.exitCode = passed ? 0 : 1;
