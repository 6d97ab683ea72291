import { execFileSync } from 'node:child_process';
import { copyFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));

/** Compiles Headgate and bench/programs into `folder`, so that no loader is measured and no edit disturbs a run. */
export function build(folder: string): void {
  const compile = (project: string, output: string) =>
    execFileSync(
      join(ROOT, 'node_modules/.bin/tsc'),
      ['--project', join(ROOT, project), '--outDir', join(folder, output), '--noCheck'],
      { stdio: 'inherit' },
    );
  compile('tsconfig.build.json', 'dist');
  compile('bench/programs/tsconfig.json', '.');
  copyFileSync(join(ROOT, 'package.json'), join(folder, 'package.json'));
  symlinkSync(join(ROOT, 'node_modules'), join(folder, 'node_modules'));
}
