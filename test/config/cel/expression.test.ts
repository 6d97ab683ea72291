import { evaluate } from '@marcbachmann/cel-js';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import {
  conditionExpression,
  keyExpression,
  priorityExpression,
} from '../../../src/config/cel/expression.ts';
import { FAILED } from '../../../src/config/policy.ts';
import { errorOf, withRule } from '../support.ts';

const facts = {
  headers: { 'x-user': 'ann', 'x-empty': '', 'x-level': '7', 'x-name': 'X-User' },
  query: { tag: ['a', 'b'], Case: 'kept' },
  body: {
    n: 2,
    user: null,
    metadata: { id: 42 },
    messages: [{ role: 'system' }, { role: 'user', name: 'bo', content: [] }],
  },
  path: '/v1/chat/completions',
  method: 'POST',
  model: 'gpt-4o',
  upstream: 'openai',
  tenant: 'acme',
  credential: 'c1',
};
const match = (source, more = {}) => conditionExpression.parse(source).evaluate({ ...facts, ...more });
const key = (source, more = {}) => keyExpression.parse(source).evaluate({ ...facts, ...more });

describe('an expression', () => {
  it.each([
    ['headers["X-User"] == "ann"', true],
    ['headers[headers["x-name"]] == "ann"', true],
    ['"X-USER" in headers && !("x-none" in headers)', true],
    ['headers.exists(name, name.startsWith("x-l"))', true],
    ['query.tag == "a" && query.Case == "kept"', true],
    ['headers["x-none"] == "a"', undefined],
    ['headers["x-none"] != "a"', undefined],
    ['!(headers["x-none"] == "a")', undefined],
    ['headers["x-none"] == "a" || model == "gpt-4o"', true],
    ['headers["x-none"] == "a" && model == "other"', false],
    ['headers[?"x-none"].orValue("free") != "paid"', true],
    ['has(body.metadata.id) && !has(body.a.b.c)', true],
    ['body.messages[5].role == "user"', undefined],
    ['body.messages.exists(m, m.name == "bo")', true],
    ['body.messages.all(m, m.name == "bo")', undefined],
    ['body.messages.exists_one(m, m.role == "user")', true],
    ['body.messages.map(m, m.role).join(",") == "system,user"', true],
    ['body.messages.filter(model, model.role == "user").size() == 1', true],
    ['body.n * 2 == 4 && body.n in [1, 2] && type(body.messages) == list', true],
    ['model.matches("(?i)^GPT-\\\\d")', true],
    ['body.messages[1].content.contains("a")', FAILED],
    ['int(headers["x-user"]) > 1', FAILED],
    ['body.n', FAILED],
  ])('%s gives %s as a match', (source, expected) => {
    expect(match(source)).toBe(expected);
  });

  it.each([
    ['tenant + ":" + headers["x-user"]', 'acme:ann'],
    ['tenant + ":" + headers["x-none"]', undefined],
    ['headers["x-empty"]', undefined],
    ['body.user', undefined],
    ['body.metadata.id', '42'],
    ['body.?user.or(headers[?"x-user"])', 'ann'],
    ['body.metadata', FAILED],
  ])('%s gives %s as a key', (source, expected) => {
    expect(key(source)).toBe(expected);
  });

  it.each([
    [-1.5, -1.5],
    ['int(headers["x-level"]) * 60', 420],
    ['{"acme": 4, "other": 2}[tenant]', 4],
    ['{"other": 2}[tenant]', undefined],
    ['1.0 / 0.0', FAILED],
    ['body.messages[0].role', FAILED],
  ])('%s gives %s as a number', (source, expected) => {
    expect(priorityExpression.parse(source).evaluate(facts)).toBe(expected);
  });

  it('touches the lazy facts only when it comes to read them', () => {
    const touched = [];
    const watched = new Proxy(facts, { get: (target, name) => touched.push(name) && target[name] });
    const expression = conditionExpression.parse(
      'model == "other" && body.n > 1 || headers["x-user"] == "ann" || credential == ""',
    );
    expect(expression.evaluate(watched)).toBe(true);
    expect(touched).toEqual(['model', 'headers']);
    expect([...expression.reads]).toEqual(['model', 'body', 'headers', 'credential']);
  });

  it('finds nothing under inherited names, and is not put off by a body that uses them', () => {
    for (const name of ['__proto__', 'constructor', 'toString']) {
      const headers = { pick: name };
      for (const from of ['headers', 'query', 'body', 'body.messages', 'dyn({"a": "b"})']) {
        expect(key(`${from}[headers.pick]`, { headers })).toBeUndefined();
      }
      const body = JSON.parse(`{"${name}": "x", "user": "ann", "list": [{"${name}": 1, "a": 2}]}`);
      expect(
        match('body.user == "ann" && size(body.list) == 1 && body.list != [1] && type(body) == map', {
          body,
        }),
      ).toBe(true);
    }
  });

  it('matches text that would stall a backtracking pattern', () => {
    expect(match('body.matches("^(a+)+$")', { body: `${'a'.repeat(100_000)}!` })).toBe(false);
  });

  it('converts short text only', () => {
    const source = 'duration(body) > duration("1s")';
    expect(match(source, { body: '90s' })).toBe(true);
    expect(match(source, { body: '1s'.repeat(33) })).toBe(FAILED);
  });

  it('fails, without throwing, on a body nested deeper than the stack', () => {
    const body = JSON.parse(`${'['.repeat(100_000)}${']'.repeat(100_000)}`);
    expect(match('body == [1]', { body })).toBe(FAILED);
  });

  it("agrees with the library's own evaluator", () => {
    const leaf = fc.constantFrom(
      'headers["a"] == "x"',
      'headers["b"] != "x"',
      '"a" in headers',
      'has(body.n)',
      'body.n > 1',
      'body.n == 2',
      'body.n in ["x", "y"]',
      'body.n.startsWith("x")',
      'size(body.list) == 2',
      'body.list[1].n == "x"',
      'body.list.exists(e, e.n == "x")',
      'body.list.all(e, e.n > 1)',
      'body.list.exists_one(e, e.n == "x")',
      'body.list.map(e, has(e.n), e.n) == ["x"]',
    );
    const { condition } = fc.letrec((tie) => {
      const part = tie('condition');
      return {
        condition: fc.oneof(
          { maxDepth: 3 },
          leaf,
          part.map((a) => `!(${a})`),
          fc.tuple(part, fc.constantFrom('&&', '||'), part).map(([a, op, b]) => `(${a}) ${op} (${b})`),
          fc.tuple(part, part, part).map(([a, b, c]) => `(${a}) ? (${b}) : (${c})`),
        ),
      };
    });
    const some = (model) => fc.record(model, { requiredKeys: [] });
    const [text, n] = [fc.constantFrom('x', 'y'), fc.constantFrom(1, 2, 'x', true, null)];
    const call = fc.record({
      headers: some({ a: text, b: text }),
      body: some({ n, list: fc.array(some({ n }), { maxLength: 3 }) }),
    });
    const agrees = (source, given) => {
      let expected = 'no answer';
      try {
        expected = evaluate(source, given);
      } catch {}
      const actual = match(source, given);
      expect(typeof actual === 'boolean' ? actual : 'no answer').toBe(expected);
    };
    fc.assert(fc.property(condition, call, agrees), { seed: 1, numRuns: 2000 });
  });

  it.each([
    ['match: model', 'gives a string; expected a CEL condition'],
    ['match: header["a"] == "b"', 'did you mean "headers"?'],
    ['match: model == gpt', 'text needs quotes'],
    ['match: model = "a"', 'compare with =='],
    ['match: model == “a”', 'curly quotes'],
    ['match: headers["a"] == 1', 'no such overload: string == int'],
    ['match: has(headers["a"])', `write '"x-name" in headers'`],
    ['match: model.matches("(")', 'missing closing )'],
    ['match: model.matches(headers["a"])', 'takes a fixed pattern'],
    ['priority: headers["a"]', 'such as int(headers["x-priority"])'],
    ['priority: 30s', 'without a unit'],
    ['weight: 0', 'must be above 0'],
    [`concurrency: { limit: 1, key: 'headers["Authorization"]' }`, 'use credential'],
  ])('is refused at load for %s', (line, message) => {
    expect(errorOf(withRule(line))).toContain(message);
  });
});
