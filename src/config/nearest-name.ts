import { distance } from 'fastest-levenshtein';

const fold = (name: string) => name.toLowerCase().replace(/[-_ ]/g, '');

/** The valid name that `typed` was probably meant to be, if one is near enough. */
export function nearestName(typed: string, names: readonly string[]): string | undefined {
  const folded = fold(typed);
  const [nearest] = names
    .map((name) => ({ name, edits: distance(folded, fold(name)) }))
    .filter(({ name, edits }) => edits <= Math.max(2, name.length / 3) && edits < folded.length)
    .sort((a, b) => a.edits - b.edits);
  return nearest?.name;
}
