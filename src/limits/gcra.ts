import type { BucketMeter } from './ledger.ts';

/**
 * GCRA, kept as units spent rather than as an arrival time, so that a balance means the same after the rate changes.
 * It remembers the rate it was last charged at, and has refilled since at that rate or at a raised one, so that
 * raising a limit frees waiting calls at once.
 */
export interface Bucket {
  spent: number;
  atMs: number;
  refillPerMs: number;
}

/** Shorter waits are rounding error. */
const TOLERANCE_MS = 1e-4;

export function restedBucket(): Bucket {
  return { spent: 0, atMs: Number.NEGATIVE_INFINITY, refillPerMs: 1 };
}

/** Below zero only by the refill of `creditMs`, which is how a late timer catches up. */
export function bucketSpent(bucket: Bucket, nowMs: number, creditMs = 0, currentPerMs = 0): number {
  const { spent, atMs } = bucket;
  const refillPerMs = Math.max(bucket.refillPerMs, currentPerMs);
  return Math.max(spent - (nowMs - atMs) * refillPerMs, 0 - creditMs * refillPerMs);
}

function creditMs(bucket: Bucket, meter: BucketMeter, lateMs: number): number {
  return Number.isFinite(bucket.atMs) ? Math.min(lateMs, meter.catchUpMs) : 0;
}

export function bucketWaitMs(
  bucket: Bucket,
  meter: BucketMeter,
  amount: number,
  nowMs: number,
  lateMs = 0,
): number {
  const spent = bucketSpent(bucket, nowMs, creditMs(bucket, meter, lateMs), meter.refillPerMs);
  const waitMs = (spent + Math.min(amount, meter.capacity) - meter.capacity) / meter.refillPerMs;
  return waitMs > TOLERANCE_MS ? waitMs : 0;
}

/** A negative amount is a refund; the bucket never holds more than its capacity. */
export function chargeBucket(
  bucket: Bucket,
  meter: BucketMeter,
  amount: number,
  nowMs: number,
  lateMs = 0,
): void {
  bucket.spent = bucketSpent(bucket, nowMs, creditMs(bucket, meter, lateMs), meter.refillPerMs) + amount;
  bucket.atMs = nowMs;
  bucket.refillPerMs = meter.refillPerMs;
}
