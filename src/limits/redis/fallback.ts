import type { Charge, Meter } from '../ledger.ts';
import { adjustWindow, chargeWindow, emptyWindow, type WindowLog, windowUsed } from '../window.ts';
import type { Account, Solo } from './account.ts';

/**
 * Deciding without Redis. A replica goes on from the shared balances as it last knew them, and counts each of its
 * charges once for every replica. That holds it to its share of what was really left, so the switch causes no burst,
 * and since a charge too large for a meter passes when the meter is rested, a share is never less than one call.
 */

export function weightOf(account: Account, replicas: number): number {
  return account.isWhole ? 1 : replicas;
}

function soloOf(account: Account): Solo {
  account.solo ??= { assumed: account.rules.copy(account.known), unreported: undefined };
  return account.solo;
}

/** The waits that this replica's share imposes, or undefined if the charges fit it, and are then counted against it. */
export function takeShare(
  charges: readonly Charge[],
  accounts: readonly Account[],
  replicas: number,
  lateMs: number,
  nowMs: number,
): number[] | undefined {
  const waitsMs = charges.map(({ meter, amount }, index) => {
    const account = accounts[index] as Account;
    if (meter.kind === 'slots') {
      const share = Math.max(1, Math.floor(meter.limit / replicas));
      return account.held + amount <= share ? 0 : Number.POSITIVE_INFINITY;
    }
    const balance = account.solo?.assumed ?? account.known;
    return account.rules.waitMs(balance, meter, amount * weightOf(account, replicas), nowMs, lateMs);
  });
  if (waitsMs.some((waitMs) => waitMs > 0)) return waitsMs;
  charges.forEach(({ meter, amount }, index) => {
    if (meter.kind === 'slots' || meter.kind === 'pause') return;
    const account = accounts[index] as Account;
    account.rules.charge(soloOf(account).assumed, meter, amount * weightOf(account, replicas), nowMs, lateMs);
  });
  return undefined;
}

/** Corrects the charge made at `chargedAtMs`, or without one records new spending. */
export function changeShare(
  account: Account,
  meter: Meter,
  amount: number,
  chargedAtMs: number | undefined,
  nowMs: number,
): void {
  const { assumed } = soloOf(account);
  if (chargedAtMs === undefined) account.rules.charge(assumed, meter, amount, nowMs, 0);
  else account.rules.adjust(assumed, meter, amount, chargedAtMs, nowMs);
}

/** Keeps a window's real spending, so that Redis later hears that and not the assumption. */
export function noteUnreported(
  account: Account,
  meter: Meter,
  amount: number,
  chargedAtMs: number | undefined,
  nowMs: number,
): void {
  if (meter.kind !== 'window') return;
  const solo = soloOf(account);
  solo.unreported ??= emptyWindow();
  if (chargedAtMs === undefined) chargeWindow(solo.unreported, meter.periodMs, amount, nowMs);
  else adjustWindow(solo.unreported, meter.periodMs, amount, chargedAtMs, nowMs);
}

/**
 * What to tell Redis after an outage. `least` is the balance from before it, which every replica may repeat and which
 * matters only if Redis lost its data. `added` is this replica's own spending since.
 */
export function restorationOf(
  account: Account,
  replicas: number,
  nowMs: number,
): { least: number[]; added: number[] } {
  const { known, meter, rules, solo } = account;
  if (meter.kind === 'window') {
    return {
      least: timesLeft(known as WindowLog, nowMs),
      added: timesLeft(solo?.unreported ?? emptyWindow(), nowMs),
    };
  }
  const before = rules.used(known, nowMs);
  const assumed = solo === undefined ? before : rules.used(solo.assumed, nowMs);
  if (meter.kind === 'pause') return { least: [assumed], added: [] };
  return { least: [before], added: [Math.max(0, assumed - before) / weightOf(account, replicas)] };
}

/** Pairs of time left and amount, since the two clocks differ. */
function timesLeft(log: WindowLog, nowMs: number): number[] {
  windowUsed(log, nowMs);
  return log.slice(1).map((value, index) => (index % 2 === 0 ? value - nowMs : value));
}
