import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { JsonSkimmer, KeySet } from '../../src/providers/json-skimmer.ts';
import { cut } from './calls.ts';

const KEYS = new KeySet(['usage', 'use', 'text']);
const cuts = fc.array(fc.nat(), { maxLength: 12 });

function skim(chunks, linewise) {
  const seen = [];
  const watcher = {
    member: (key, depth) => (depth > 1 ? undefined : key === 'text' ? 'measure' : 'keep'),
    kept: (key, json) => seen.push([key, Buffer.from(json, 'latin1').toString().trim()]),
    measured: (lengthBytes) => seen.push(['text', lengthBytes]),
    closed: () => seen.push('closed'),
  };
  const skimmer = new JsonSkimmer(KEYS, watcher, linewise);
  for (const chunk of chunks) skimmer.feed(Buffer.from(chunk));
  return seen;
}

describe('the JSON skimmer', () => {
  it('agrees with JSON.parse, however the bytes are split', () => {
    const fragment = fc.constantFrom(
      '"',
      '\\',
      '{',
      '}',
      ':',
      ',',
      'usage',
      '"usage":{',
      'é',
      'x'.repeat(70),
    );
    const text = fc.array(fragment, { maxLength: 6 }).map((fragments) => fragments.join(''));
    const key = fc.oneof(fc.constantFrom('usage', 'use', 'text', 'usages', 'us'), text);
    const { object } = fc.letrec((tie) => ({
      object: fc.dictionary(key, tie('value'), { maxKeys: 4 }),
      value: fc.oneof({ maxDepth: 3 }, text, fc.integer(), fc.constant(null), tie('object')),
    }));
    const floats = Array(30).fill(0.125);
    const property = fc.property(fc.array(object), cuts, fc.boolean(), (objects, at, linewise) => {
      const padded = objects.map((members) => ({ before: [floats, members], ...members, after: floats }));
      const expected = padded.flatMap((members) => [
        ...Object.entries(members).flatMap(([name, value]) => {
          const json = JSON.stringify(value);
          if (name === 'usage' || name === 'use') return [[name, json]];
          return name === 'text' && typeof value === 'string' ? [[name, Buffer.byteLength(json) - 2]] : [];
        }),
        'closed',
      ]);
      const wire = padded.map((members) => JSON.stringify(members)).join(linewise ? '\r\n' : ',');
      expect(skim(cut(wire, at), linewise)).toEqual(expected);
    });
    fc.assert(property, { seed: 1, numRuns: 400 });
  });

  it('reads the line after any garbage', () => {
    const fragment = fc.constantFrom(
      '"',
      '\\',
      '{',
      '}',
      ':',
      ',',
      '"usage"',
      '"text":"',
      '\n',
      ' '.repeat(70),
    );
    const property = fc.property(fc.array(fragment, { maxLength: 30 }), cuts, (garbage, at) => {
      const seen = skim(cut(`${garbage.join('')}\n{"usage" : 7}\n`, at), true);
      expect(seen.slice(-2)).toEqual([['usage', '7'], 'closed']);
    });
    fc.assert(property, { seed: 2, numRuns: 2000 });
  });

  it('drops a value that is too large to keep, and reads on', () => {
    const chunks = ['{"usage":"', ...Array(100).fill('x'.repeat(1000)), '","use":1}'];
    expect(skim(chunks, false)).toEqual([['use', '1'], 'closed']);
  });

  it('follows nesting of any depth', () => {
    const deep = `{"a":${'{"usage":'.repeat(500_000)}0${'}'.repeat(500_000)},"usage":1}`;
    expect(skim([deep], false)).toEqual([['usage', '1'], 'closed']);
  });
});
