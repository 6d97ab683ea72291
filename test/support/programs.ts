import { spawnSync } from 'node:child_process';
import { describe, it } from 'vitest';

/** A suite that needs other programs. Without them it is skipped and says so, except in CI, where it fails. */
export function describeWith(programs: readonly string[], name: string, suite: () => void): void {
  const missing = programs.filter((program) => spawnSync(program, ['--version']).error !== undefined);
  if (missing.length === 0) {
    describe(name, suite);
    return;
  }
  const reason = `"${name}" needs ${missing.join(' and ')} on the PATH`;
  if (process.env.CI) {
    it(name, () => {
      throw new Error(reason);
    });
    return;
  }
  process.stderr.write(`Skipped: ${reason}.\n`);
  describe.skip(name, suite);
}
