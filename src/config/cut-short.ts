const END_MARK = /^\.\.\.\s*$/m;

/** The settings without comments, blank lines and digits, so that editing a number changes nothing here. */
function outline(text: string): string {
  return text
    .split('\n')
    .map((line) =>
      line
        .replace(/(^|\s)#.*/s, '')
        .replace(/\d+/g, '')
        .trimEnd(),
    )
    .filter((line) => line !== '')
    .join('\n');
}

const lastLine = (text: string) => text.trimEnd().split('\n').at(-1) ?? '';

/**
 * Whether `text`, written over `previous`, looks like a write that stopped early. The start of a YAML file is
 * usually valid YAML, so only the loss of the old file's ending can give that away.
 */
export function looksCutShort(previous: string, text: string): boolean {
  if (END_MARK.test(text)) return false;
  const stopsMidLine = previous.endsWith('\n') && !text.endsWith('\n');
  const [before, after] = [outline(previous), outline(text)];
  if (after.length < before.length) return stopsMidLine || before.startsWith(after);
  // A last line such as "limit: 500" may have been cut to "limit: 5".
  const [oldEnd, newEnd] = [lastLine(previous), lastLine(text)];
  return (
    stopsMidLine &&
    after === before &&
    newEnd !== oldEnd &&
    oldEnd.startsWith(newEnd) &&
    !newEnd.includes('#')
  );
}
