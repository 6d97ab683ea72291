import { createHash } from 'node:crypto';
import type { Expression } from './policy.ts';

interface Identifiable {
  readonly key: Expression<string> | undefined;
  readonly match?: Expression<boolean> | undefined;
  readonly periodMs?: number;
  readonly amounts?: object;
  readonly limit?: number;
}

/** Spacing, the style of quotes and a header's letter case do not make another limit. */
function scopeOf({ key, match }: Identifiable): string {
  if (!key && !match) return '';
  const text = [key, match].map((expression) =>
    expression?.source.replace(/\s/g, '').replaceAll("'", '"').toLowerCase(),
  );
  return `:${createHash('sha256').update(text.join('\n')).digest('hex').slice(0, 10)}`;
}

const contentOf = ({ amounts, limit }: Identifiable) =>
  JSON.stringify([Object.keys(amounts ?? {}), amounts, limit]);

/**
 * Names the limits of one tool in one rule or upstream. An id holds no number and no position: limits that
 * share a key are told apart by their order from the shortest period to the longest.
 */
export function identify<Entry extends Identifiable>(
  tool: string,
  entries: readonly Entry[],
): (Entry & { name: string; id: string })[] {
  const limits = entries.map((entry, index) => ({
    ...entry,
    name: entries.length === 1 ? tool : `${tool}[${index}]`,
    id: tool + scopeOf(entry),
  }));
  const byPeriod = limits.toSorted(
    (a, b) => (a.periodMs ?? 0) - (b.periodMs ?? 0) || (contentOf(a) < contentOf(b) ? -1 : 1),
  );
  const taken = new Map<string, number>();
  for (const limit of byPeriod) {
    const rank = taken.get(limit.id) ?? 0;
    taken.set(limit.id, rank + 1);
    if (rank > 0) limit.id += `#${rank}`;
  }
  return limits;
}
