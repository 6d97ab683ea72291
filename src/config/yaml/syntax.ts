import type { ErrorCode, YAMLError } from 'yaml';
import type { Problem } from '../config-error.ts';

export const QUOTE_THE_VALUE = 'put the whole value in single quotes';
export const TOO_DEEP = 'the file is nested too deeply, or an alias refers to itself';

const TAB = 'a tab is used to indent, which YAML forbids: use spaces';
const MISALIGNED =
  'the indentation does not line up: indent the keys of one block by the same number of spaces';
const SPECIAL_START = `the value starts with a character that YAML reserves: ${QUOTE_THE_VALUE}`;

// The parser's own messages can quote the file, and so a password.
const CAUSES: Partial<Record<ErrorCode, string>> = {
  TAB_AS_INDENT: TAB,
  BAD_INDENT: `${MISALIGNED}, and close every { and [`,
  BAD_DQ_ESCAPE: 'a backslash inside double quotes starts an escape: use single quotes',
  BAD_SCALAR_START: SPECIAL_START,
  TAG_RESOLVE_FAILED: SPECIAL_START,
  BLOCK_AS_IMPLICIT_KEY: `a key cannot start here: check the indentation of this line and the next, or, if the value holds ": ", ${QUOTE_THE_VALUE}`,
  MULTILINE_IMPLICIT_KEY:
    'expected "key: value", with a space after the colon and in line with its neighbours',
  MULTIPLE_DOCS: 'a second YAML document starts here: remove the "---"',
  RESOURCE_EXHAUSTION: TOO_DEEP,
};

/** Brackets or a variable in an unquoted value inside `{ }`. */
const BARE_IN_BRACES = /[{,]\s*\w+:\s+[^\s'"{[][^,{[]*[[{]|^\s*\w+:\s+[^\s'"{[][^,{[]*[[{].*,\s*$/;
/** Such as `match: "x-batch" in headers`. */
const TEXT_AFTER_QUOTES = /:\s+("[^"]*"|'[^']*'|\{.*\}|\[.*\])\s*[^\s,}\]#]/;

/** The parser's errors, one a line, each with its cause and fix. */
export function syntaxProblems(
  errors: readonly YAMLError[],
  text: string,
  lineAt: (offset: number) => number,
): Problem[] {
  const lines = text.split('\n');
  // These two throw the parser off for the rest of the file, so its own errors would mislead.
  const plain = lines.flatMap((lineText, index) => {
    if (lineText.startsWith('```'))
      return [{ line: index + 1, message: 'this is a Markdown code fence: remove the line' }];
    return /^ *\t\s*[^\s#]/.test(lineText) ? [{ line: index + 1, message: TAB }] : [];
  });
  if (plain.length > 0) return plain;
  const byLine = new Map(errors.toReversed().map((error) => [lineAt(error.pos[0]), error]));
  return [...byLine].map(([line, error]) => ({
    line,
    message: explain(error, (lines[line - 1] ?? '').slice(0, 1000)),
  }));
}

function explain(error: YAMLError, lineText: string): string {
  if (BARE_IN_BRACES.test(lineText))
    return `inside { }, a value with [ ] or \${ } needs quotes: ${QUOTE_THE_VALUE}`;
  const cause = CAUSES[error.code];
  if (cause !== undefined) return cause;
  if (error.code === 'MISSING_CHAR') return `${error.message}; check the quotes, brackets and indentation`;
  if (TEXT_AFTER_QUOTES.test(lineText)) return `text follows a closing quote or bracket: ${QUOTE_THE_VALUE}`;
  return `this is not valid YAML: check the indentation and brackets, or ${QUOTE_THE_VALUE}`;
}
