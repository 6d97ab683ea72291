import fc from 'fast-check';
import { expect, it } from 'vitest';
import {
  adjustWindow,
  chargeWindow,
  EXACT_ENTRIES,
  emptyWindow,
  SUB_WINDOWS,
  windowUsed,
  windowWaitMs,
} from '../../src/limits/window.ts';
import { seededRandom } from '../../src/simulate/seeded-random.ts';

const PERIOD_MS = 60_000;

it('never passes the limit in any period, and refuses within it only by its stated tolerance', () => {
  const property = fc.property(fc.integer({ min: 1, max: 600 }), fc.nat(), (limit, seed) => {
    const random = seededRandom(seed);
    const toleranceMs = limit <= EXACT_ENTRIES ? 0 : PERIOD_MS / SUB_WINDOWS;
    const log = emptyWindow();
    const passedAtMs = [];
    let [nowMs, overs, wrongRefusals, longest] = [0, 0, 0, 0];
    for (let call = 0; call < 6 * limit; call++) {
      nowMs += Math.floor((random() * 1.5 * PERIOD_MS) / limit);
      const ageOfLimitthMs = nowMs - (passedAtMs.at(-limit) ?? -Infinity);
      if (windowWaitMs(log, limit, 1, nowMs) === 0) {
        if (ageOfLimitthMs < PERIOD_MS) overs++;
        chargeWindow(log, PERIOD_MS, 1, nowMs);
        passedAtMs.push(nowMs);
      } else if (ageOfLimitthMs >= PERIOD_MS + toleranceMs) wrongRefusals++;
      longest = Math.max(longest, log.length);
    }
    expect({ overs, wrongRefusals }).toEqual({ overs: 0, wrongRefusals: 0 });
    expect(longest).toBeLessThanOrEqual(2 * (EXACT_ENTRIES + SUB_WINDOWS + 2));
  });
  fc.assert(property, { seed: 3 });
});

it('tells the wait until enough has expired', () => {
  const log = emptyWindow();
  for (const nowMs of [0, 10_000, 20_000]) chargeWindow(log, PERIOD_MS, 30, nowMs);
  expect([10, 11, 41, 500].map((amount) => windowWaitMs(log, 100, amount, 30_000))).toEqual([
    0, 30_000, 40_000, 50_000,
  ]);
});

it('corrects a charge where it was made, and counts late debt from now', () => {
  const log = emptyWindow();
  chargeWindow(log, PERIOD_MS, 100, 0);
  chargeWindow(log, PERIOD_MS, 50, 30_000);
  adjustWindow(log, PERIOD_MS, -70, 0, 40_000);
  expect([windowUsed(log, 40_000), windowUsed(log, 60_000)]).toEqual([80, 50]);
  adjustWindow(log, PERIOD_MS, -30, 0, 70_000);
  adjustWindow(log, PERIOD_MS, 5, 0, 70_000);
  expect([windowUsed(log, 70_000), windowUsed(log, 129_999), windowUsed(log, 130_000)]).toEqual([55, 5, 0]);
});
