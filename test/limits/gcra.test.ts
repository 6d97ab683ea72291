import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { bucketSpent, bucketWaitMs, chargeBucket, restedBucket } from '../../src/limits/gcra.ts';

function limiter(limit, periodMs, capacity, catchUpMs = 0) {
  const meter = { kind: 'bucket', id: 'test', capacity, refillPerMs: limit / periodMs, catchUpMs };
  const bucket = restedBucket();
  const waitMs = (nowMs, cost = 1, lateMs = 0) => bucketWaitMs(bucket, meter, cost, nowMs, lateMs);
  return {
    waitMs,
    take(nowMs, cost = 1, lateMs = 0) {
      const passes = waitMs(nowMs, cost, lateMs) === 0;
      if (passes) chargeBucket(bucket, meter, cost, nowMs, lateMs);
      return passes;
    },
    remaining: (nowMs) => Math.floor(capacity - bucketSpent(bucket, nowMs) + 1e-9),
    fullInMs: (nowMs) => Math.round(waitMs(nowMs, capacity)),
  };
}

const MINUTE = 60_000;
const HOUR = 3_600_000;

describe('published vectors', () => {
  it('matches throttled and redis-cell', () => {
    const gcra = limiter(1, 1000, 5);
    // now, cost, admitted, remaining, full again in, retry in
    const rows = [
      [0, 1, true, 4, 1000, 0],
      [0, 1, true, 3, 2000, 0],
      [0, 1, true, 2, 3000, 0],
      [0, 1, true, 1, 4000, 0],
      [0, 1, true, 0, 5000, 0],
      [0, 1, false, 0, 5000, 1000],
      [3000, 1, true, 2, 3000, 0],
      [3100, 1, true, 1, 3900, 0],
      [4000, 1, true, 1, 4000, 0],
      [8000, 1, true, 4, 1000, 0],
      [9500, 1, true, 4, 1000, 0],
      [9500, 0, true, 4, 1000, 0],
      [9500, 2, true, 2, 3000, 0],
      [9500, 5, false, 2, 3000, 3000],
    ];
    const seen = rows.map(([nowMs, cost]) => {
      const retryMs = Math.round(gcra.waitMs(nowMs, cost));
      return [nowMs, cost, gcra.take(nowMs, cost), gcra.remaining(nowMs), gcra.fullInMs(nowMs), retryMs];
    });
    expect(seen).toEqual(rows);
  });

  // Those libraries refuse such a cost for ever. Here refusing is `too_large`'s job, and a throttle runs into debt.
  it.each([6, 7, 15])(
    'passes a cost of %i over a capacity of 5 only when full, and keeps the debt',
    (cost) => {
      const gcra = limiter(1, 1000, 5);
      gcra.take(0);
      expect([gcra.take(999, cost), gcra.take(1000, cost), gcra.fullInMs(1000)]).toEqual([
        false,
        true,
        cost * 1000,
      ]);
    },
  );

  it.each([
    [10, MINUTE, 1, 1, 0, 1, 6000],
    [10, MINUTE, 2, 2, 2000, 1, 4000],
    [10, MINUTE, 2, 2, 6000, 1, 0],
    [1, 24 * HOUR, 1, 1, 0, 1, 24 * HOUR],
    [1, 24 * HOUR, 1, 1, 4 * HOUR, 1, 20 * HOUR],
    [3000, MINUTE, 2, 2, 0, 1, 20],
    [3000, MINUTE, 2, 2, 20, 1, 0],
    [3000, MINUTE, 2, 2, 40, 2, 0],
    [20, MINUTE, 20, 20, 0, 1, 3000],
    [20, MINUTE, 20, 20, 0, 10, 30_000],
    [5, HOUR, 5, 5, 0, 5, HOUR],
    [100, HOUR, 110, 0, 0, 110, 0],
    [10, 10_000, 2, 2, 0, 1, 1000],
  ])('matches Inngest: %i per %i ms, room %i, %i spent; at %i ms a cost of %i waits %i ms', (...row) => {
    const [limit, periodMs, capacity, spent, nowMs, cost, waitMs] = row;
    const gcra = limiter(limit, periodMs, capacity);
    expect(gcra.take(0, spent)).toBe(true);
    expect(gcra.waitMs(nowMs, cost)).toBeCloseTo(waitMs, 3);
  });

  it('matches governor', () => {
    const expected = [true, true, false, true, true, false];
    const single = limiter(2, 1000, 2);
    expect([0, 1, 2, 1002, 1003, 1004].map((nowMs) => single.take(nowMs))).toEqual(expected);
    const double = limiter(4, 1000, 4);
    expect([0, 0, 1, 1001, 1002, 1003].map((nowMs) => double.take(nowMs, 2))).toEqual(expected);
    const idle = limiter(5, 1000, 5);
    for (const nowMs of [0, 2000]) {
      expect(Array.from({ length: 6 }, () => idle.take(nowMs))).toEqual([
        true,
        true,
        true,
        true,
        true,
        false,
      ]);
    }
  });
});

it('refuses before the wait that it reports, and passes exactly at it', () => {
  const shape = fc.tuple(
    fc.integer({ min: 1, max: 5000 }),
    fc.integer({ min: 1000, max: HOUR }),
    fc.integer({ min: 1, max: 50 }),
  );
  const property = fc.property(
    shape,
    fc.array(fc.integer({ min: 1, max: 60 }), { minLength: 3 }),
    (numbers, costs) => {
      const gcra = limiter(...numbers);
      let nowMs = 0;
      for (const cost of costs) {
        const waitMs = gcra.waitMs(nowMs, cost);
        if (waitMs > 0.01) expect(gcra.take(nowMs + waitMs - 0.01, cost)).toBe(false);
        nowMs += waitMs;
        expect(gcra.take(nowMs, cost)).toBe(true);
      }
    },
  );
  fc.assert(property, { seed: 2, numRuns: 300 });
});

it('makes up for a late timer, but by no more than its bound', () => {
  const passesAfter = (lateMs) => {
    const gcra = limiter(40, 1000, 1, 100);
    gcra.take(0);
    let passes = 0;
    while (gcra.take(25 + lateMs, 1, lateMs)) passes++;
    return passes;
  };
  expect([0, 24, 60, 5000].map(passesAfter)).toEqual([1, 1, 3, 5]);
});
