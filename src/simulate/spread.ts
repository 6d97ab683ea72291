import type { Random } from '../base/clock.ts';

/** A fixed value, or a range to draw from: uniformly, or with `log` so that each doubling is as likely. */
export type Spread = number | { readonly min: number; readonly max: number; readonly log?: boolean };

export function draw(spread: Spread, random: Random): number {
  if (typeof spread === 'number') return spread;
  const { min, max, log } = spread;
  return log ? min * (max / min) ** random() : min + (max - min) * random();
}

export function mean(spread: Spread): number {
  if (typeof spread === 'number') return spread;
  const { min, max, log } = spread;
  return log && max > min ? (max - min) / Math.log(max / min) : (min + max) / 2;
}
