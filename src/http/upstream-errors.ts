import type { Upstream } from '../config/policy.ts';
import type { Problem } from './own-errors.ts';

/** An error's message may quote the request or the answer, so only its code is ever shown. */
export function errorCode(error: Error): string {
  const { code } = error as NodeJS.ErrnoException;
  return typeof code === 'string' ? code : error.name;
}

export function connectProblem({ name }: Upstream, code: string): Problem {
  return {
    code: 'upstream_unreachable',
    message: `Headgate could not connect to upstream "${name}" (${code}).`,
  };
}

/** For a call that was sent, and on which the provider may have worked. */
export function exchangeProblem({ name, timeouts }: Upstream, code: string): Problem {
  const silence = (setting: string, limitMs: number): Problem => ({
    code: 'upstream_timeout',
    message: `Upstream "${name}" was silent for longer than Headgate's timeouts.${setting} of ${limitMs / 1000}s.`,
  });
  if (code === 'UND_ERR_HEADERS_TIMEOUT') return silence('headers', timeouts.headersMs);
  if (code === 'UND_ERR_BODY_TIMEOUT') return silence('idle', timeouts.idleMs);
  return {
    code: 'upstream_unreachable',
    message: `Headgate sent the call to upstream "${name}", but got no whole answer (${code}).`,
  };
}
