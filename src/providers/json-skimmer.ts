// Not exported, because the engine inlines only private constants.
const QUOTE = 0x22;
const OPEN_BRACE = 0x7b;
const CLOSE_BRACE = 0x7d;
const NEWLINE = 0x0a;
const BACKSLASH = 0x5c;
const COLON = 0x3a;
const COMMA = 0x2c;
const SPACE = 0x20;

/** After this many dull bytes in a row, a native search is faster than looking at each. */
const LONG_RUN_BYTES = 64;
const MOST_KEPT_BYTES = 32 * 1024;
const NO_MATCH = 0;
const MATCH_START = 1;

/** A table of the bytes that need a look, so that a tight loop can run past the rest. */
function stopsAt(...stops: number[]): Uint8Array {
  return Uint8Array.from({ length: 256 }, (_, byte) => Number(stops.includes(byte)));
}

const STRING_STOPS = stopsAt(QUOTE, BACKSLASH, NEWLINE);

/** Object keys to look for, as a trie that is walked a byte at a time, so that a key may be split anywhere. */
export class KeySet<Key extends string> {
  readonly steps: Uint16Array;
  readonly keyAtState: (Key | undefined)[];

  constructor(keys: readonly Key[]) {
    const mostStates = keys.join('').length + 2;
    this.steps = new Uint16Array(mostStates << 8);
    this.keyAtState = Array.from({ length: mostStates }, () => undefined);
    let lastState = MATCH_START;
    for (const key of keys) {
      let state = MATCH_START;
      for (const byte of Buffer.from(key)) {
        const step = (state << 8) | byte;
        state = this.steps[step] || ++lastState;
        this.steps[step] = state;
      }
      this.keyAtState[state] = key;
    }
  }
}

/** `keep` asks for the value's JSON, and `measure` for the length of a string value. */
export type Interest = 'keep' | 'measure' | undefined;

export interface Watcher<Key extends string> {
  /** A watched key's value starts at `bytes[at]`. `depth` counts objects, not arrays, and is 1 in the outermost. */
  member(key: Key, depth: number, outermostKey: Key | undefined, bytes: Buffer, at: number): Interest;
  /** Read as Latin-1, which leaves JSON's syntax, names and numbers intact. Oversized values are dropped. */
  kept?(key: Key, json: string): void;
  measured?(lengthBytes: number): void;
  /** An outermost object has ended. */
  closed?(): void;
}

/**
 * Follows the nesting of JSON objects through a stream of bytes, in constant memory and without building values.
 * Whatever lies between outermost objects is skipped, so it reads JSON arrays, NDJSON and SSE alike.
 */
export class JsonSkimmer<Key extends string> {
  readonly #keys: KeySet<Key>;
  readonly #watcher: Watcher<Key>;
  /** Whether an object ends with its line at the latest, so that a broken one cannot spoil those after it. */
  readonly #linewise: boolean;
  #depth = 0;
  #inString = false;
  #escaped = false;
  #match = NO_MATCH;
  /** The string just read, if it is a watched key; after its colon, it awaits its value. */
  #key: Key | undefined;
  #awaitsValue = false;
  #outermostKey: Key | undefined;
  /** -1 unless a string is being measured. */
  #measuredBytes = -1;
  #keptKey: Key | undefined;
  #keptDepth = 0;
  #keptFrom = 0;
  #keptJson = '';
  /** Where the last searches of this chunk found each byte, so that no stretch is searched twice. */
  #found: Map<number, number> | undefined;

  constructor(keys: KeySet<Key>, watcher: Watcher<Key>, linewise: boolean) {
    this.#keys = keys;
    this.#watcher = watcher;
    this.#linewise = linewise;
  }

  feed(bytes: Buffer): void {
    this.#found = undefined;
    this.#keptFrom = 0;
    for (let at = 0; at < bytes.length; ) {
      at = this.#inString ? this.#readString(bytes, at) : this.#readStructure(bytes, at);
    }
    if (this.#keptKey !== undefined) this.#keepUpTo(bytes, bytes.length);
  }

  /** Reads to the end of the string or the chunk, and returns the position after that. */
  #readString(bytes: Buffer, start: number): number {
    const { steps } = this.#keys;
    const { length } = bytes;
    let match = this.#match;
    let at = this.#escaped && bytes[start] !== NEWLINE ? start + 1 : start;
    while (at < length) {
      const runEnd = Math.min(at + LONG_RUN_BYTES, length);
      let byte = 0;
      for (; at < runEnd; at++) {
        byte = bytes[at] ?? 0;
        if (STRING_STOPS[byte] === 1) break;
        if (match !== NO_MATCH) match = steps[(match << 8) | byte] ?? NO_MATCH;
      }
      if (at === runEnd) {
        if (at < length) at = Math.min(this.#nextQuoteOrLine(bytes, at), this.#next(bytes, BACKSLASH, at));
      } else if (byte === QUOTE) {
        this.#endString(match, at - start);
        return at + 1;
      } else if (byte === NEWLINE && this.#linewise) {
        return this.#endLine(at + 1);
      } else {
        match = NO_MATCH;
        at += byte === BACKSLASH && bytes[at + 1] !== NEWLINE ? 2 : 1;
      }
    }
    this.#match = match;
    this.#escaped = at > bytes.length;
    if (this.#measuredBytes >= 0) this.#measuredBytes += bytes.length - start;
    return bytes.length;
  }

  #endString(match: number, lastBytes: number): void {
    this.#inString = this.#escaped = false;
    this.#key = this.#keys.keyAtState[match];
    if (this.#measuredBytes < 0) return;
    this.#watcher.measured?.(this.#measuredBytes + lastBytes);
    this.#measuredBytes = -1;
  }

  /** Reads to the start of a string or the end of the chunk, and returns the position after that. */
  #readStructure(bytes: Buffer, start: number): number {
    let searchFrom = start + LONG_RUN_BYTES;
    for (let at = start; at < bytes.length; at++) {
      const byte = bytes[at] ?? 0;
      if (this.#awaitsValue && byte > SPACE) this.#startValue(bytes, at);
      if (byte === QUOTE && this.#depth > 0) {
        this.#inString = true;
        this.#match = MATCH_START;
        return at + 1;
      }
      if (byte === COLON) {
        this.#awaitsValue = this.#key !== undefined;
        if (this.#depth === 1) this.#outermostKey = this.#key;
      } else if (byte === OPEN_BRACE) {
        this.#depth++;
        searchFrom = at + LONG_RUN_BYTES;
      } else if (byte === CLOSE_BRACE && this.#depth > 0) {
        this.#endMember(bytes, at);
        if (--this.#depth === 0) this.#watcher.closed?.();
        searchFrom = at + LONG_RUN_BYTES;
      } else if (byte === COMMA) {
        this.#endMember(bytes, at);
      } else if (byte === NEWLINE && this.#linewise) {
        searchFrom = this.#endLine(at) + LONG_RUN_BYTES;
      } else if (at > searchFrom && this.#key === undefined && this.#keptKey === undefined) {
        const brace = Math.min(this.#next(bytes, OPEN_BRACE, at + 1), this.#next(bytes, CLOSE_BRACE, at + 1));
        at = Math.min(brace, this.#nextQuoteOrLine(bytes, at + 1)) - 1;
        searchFrom = at + LONG_RUN_BYTES;
      }
    }
    return bytes.length;
  }

  #startValue(bytes: Buffer, at: number): void {
    const key = this.#key;
    this.#key = undefined;
    this.#awaitsValue = false;
    if (key === undefined || this.#keptKey !== undefined) return;
    const interest = this.#watcher.member(key, this.#depth, this.#outermostKey, bytes, at);
    if (interest === 'measure' && bytes[at] === QUOTE) this.#measuredBytes = 0;
    if (interest !== 'keep') return;
    this.#keptKey = key;
    this.#keptDepth = this.#depth;
    this.#keptFrom = at;
    this.#keptJson = '';
  }

  #endMember(bytes: Buffer, at: number): void {
    this.#key = undefined;
    if (this.#keptKey === undefined || this.#depth !== this.#keptDepth) return;
    this.#keepUpTo(bytes, at);
    if (this.#keptKey !== undefined) this.#watcher.kept?.(this.#keptKey, this.#keptJson);
    this.#keptKey = undefined;
  }

  #keepUpTo(bytes: Buffer, end: number): void {
    if (this.#keptJson.length + end - this.#keptFrom > MOST_KEPT_BYTES) this.#keptKey = undefined;
    else this.#keptJson += bytes.toString('latin1', this.#keptFrom, end);
  }

  #endLine(at: number): number {
    this.#depth = 0;
    this.#measuredBytes = -1;
    this.#inString = this.#escaped = this.#awaitsValue = false;
    this.#key = this.#keptKey = undefined;
    return at;
  }

  #nextQuoteOrLine(bytes: Buffer, from: number): number {
    const quote = this.#next(bytes, QUOTE, from);
    return this.#linewise ? Math.min(quote, this.#next(bytes, NEWLINE, from)) : quote;
  }

  /** The chunk's length when the byte does not come again. */
  #next(bytes: Buffer, byte: number, from: number): number {
    this.#found ??= new Map();
    const known = this.#found.get(byte) ?? -1;
    if (known >= from) return known;
    const found = bytes.indexOf(byte, from);
    const at = found < 0 ? bytes.length : found;
    this.#found.set(byte, at);
    return at;
  }
}
