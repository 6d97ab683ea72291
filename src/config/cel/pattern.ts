import { createRequire } from 'node:module';
import { FAILED } from '../policy.ts';
import type { Operation } from './values.ts';

/** CEL's `matches` on RE2, whose time is linear in the caller's text where JavaScript's can be exponential. */
export function patternOperation(pattern: string): Operation {
  // Loaded on first use, as most configs have no pattern.
  const { RE2JS } = createRequire(import.meta.url)('re2js') as typeof import('re2js');
  const compiled = RE2JS.compile(pattern);
  return (text) => (typeof text === 'string' ? compiled.test(text) : FAILED);
}
