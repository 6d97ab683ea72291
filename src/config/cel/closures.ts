import type { ASTNode } from '@marcbachmann/cel-js';
import { type CallFacts, FAILED } from '../policy.ts';
import { undecided } from './macros.ts';
import { isMissing, type Operation, type Value } from './values.ts';

/** A compiled part of an expression. It never throws. */
export type Run = (facts: CallFacts) => Value;

export function constant(value: Value): Run {
  return () => value;
}

export function present(read: Run): Run {
  return (facts) => {
    const value = read(facts);
    return value === FAILED ? value : value !== undefined;
  };
}

export function logical(left: Run, right: Run, decisive: boolean): Run {
  return (facts) => {
    const a = left(facts);
    if (a === decisive) return a;
    const b = right(facts);
    return b === decisive ? b : undecided(a, b);
  };
}

export function conditional(condition: Run, whenTrue: Run, whenFalse: Run): Run {
  return (facts) => {
    const verdict = condition(facts);
    if (typeof verdict === 'boolean') return verdict ? whenTrue(facts) : whenFalse(facts);
    return verdict === undefined ? verdict : FAILED;
  };
}

/** An operation that needs all its operands. */
export function strict(operation: Operation, operands: readonly Run[]): Run {
  const unused = constant(null);
  const [readA = unused, readB = unused, readC = unused] = operands;
  return (facts) => {
    const a = readA(facts);
    if (isMissing(a)) return a;
    const b = readB(facts);
    if (isMissing(b)) return b;
    const c = readC(facts);
    return isMissing(c) ? c : operation(a, b, c);
  };
}

/** A list or map literal; one of literals is built once. */
export function gather(
  nodes: readonly ASTNode[],
  parts: readonly Run[],
  build: (values: Value[]) => Value,
): Run {
  if (nodes.every((node) => node.op === 'value')) return constant(build(nodes.map((node) => node.args)));
  return (facts) => {
    const values = parts.map((part) => part(facts));
    const gap = values.findIndex(isMissing);
    return gap === -1 ? build(values) : values[gap];
  };
}

export function pairUp(keysAndValues: Value[]): Value {
  const map = new Map<Value, Value>();
  for (let index = 0; index < keysAndValues.length; index += 2)
    map.set(keysAndValues[index], keysAndValues[index + 1]);
  return map;
}
