import { type Logger, pino } from 'pino';
import type { LogSettings } from '../config/policy.ts';

export type { Logger };

/** Logs to standard output, synchronously, so that the last lines before an exit are never lost. */
export async function createLogger({ level, format }: LogSettings): Promise<Logger> {
  if (format === 'pretty' || (format === 'auto' && process.stdout.isTTY)) {
    const { default: pretty } = await import('pino-pretty');
    return pino(
      { level, base: null },
      pretty({ sync: true, singleLine: true, translateTime: 'SYS:HH:MM:ss' }),
    );
  }
  return pino({
    level,
    base: null,
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (label) => ({ level: label }) },
  });
}
