import type { Logger } from '../telemetry/logger.ts';

/** A bug costs one call, not the whole queue. The error's message may quote the call, so only its frames are logged. */
export function logFault(logger: Logger, error: unknown): void {
  const { name, stack = '', message } = error instanceof Error ? error : new Error();
  const frames = stack.slice(stack.indexOf(message) + message.length).trim();
  logger.error({ error: name, frames }, 'A call failed inside Headgate');
}
