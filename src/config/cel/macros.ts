import { FAILED } from '../policy.ts';
import { isMissing, type Value } from './values.ts';

type Step = (item: Value) => Value;

const failed = (side: Value) => side !== undefined && typeof side !== 'boolean';

/** CEL's `&&` and `||` once neither side is decisive: a failure outranks an absence, which outranks an answer. */
export function undecided(a: Value, b: Value): Value {
  if (failed(a) || failed(b)) return FAILED;
  return a === undefined ? a : b;
}

function quantify(items: readonly Value[], test: Step, decisive: boolean): Value {
  let result: Value = !decisive;
  for (const item of items) {
    const verdict = test(item);
    if (verdict === decisive) return decisive;
    result = undecided(result, verdict);
  }
  return result;
}

function collect(items: readonly Value[], test: Step, transform: Step): Value {
  const results: Value[] = [];
  for (const item of items) {
    const verdict = test(item);
    if (verdict === false) continue;
    const result = verdict === true ? transform(item) : undecided(true, verdict);
    if (isMissing(result)) return result;
    results.push(result);
  }
  return results;
}

const itself: Step = (item) => item;

/** The macros that run their arguments once for each element. */
export const LOOPS = new Map<string, (items: readonly Value[], first: Step, second?: Step) => Value>([
  ['all', (items, test) => quantify(items, test, false)],
  ['exists', (items, test) => quantify(items, test, true)],
  ['filter', (items, test) => collect(items, test, itself)],
  [
    'map',
    (items, first, second) => (second ? collect(items, first, second) : collect(items, () => true, first)),
  ],
  [
    'exists_one',
    (items, test) => {
      const found = collect(items, test, itself);
      return Array.isArray(found) ? found.length === 1 : found;
    },
  ],
]);
