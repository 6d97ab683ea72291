import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';

const MAIN = fileURLToPath(new URL('../src/cli/main.ts', import.meta.url));

export function lineFrom(child: ChildProcess, pattern: RegExp): Promise<RegExpExecArray> {
  const lines: string[] = [];
  return new Promise((resolve, reject) => {
    createInterface(child.stdout as NodeJS.ReadableStream).on('line', (line) => {
      const match = pattern.exec(line);
      if (match === null) lines.push(line);
      else resolve(match);
    });
    child.once('error', reject);
    child.once('close', () => reject(new Error(`${child.spawnfile} exited:\n${lines.join('\n')}`)));
  });
}

export async function kill(child: ChildProcess): Promise<void> {
  if (child.kill('SIGKILL')) await once(child, 'exit');
}

/** Runs `count` proxy processes on one config for as long as `use` takes. */
export async function withProxies<Result>(
  count: number,
  config: string,
  use: (baseUrls: string[], proxies: ChildProcess[]) => Promise<Result>,
): Promise<Result> {
  const folder = mkdtempSync(join(tmpdir(), 'headgate-proxies-'));
  const file = join(folder, 'headgate.yaml');
  writeFileSync(file, config);
  const proxies = Array.from({ length: count }, () =>
    spawn(process.execPath, ['--import', 'tsx', MAIN, '--config', file], {
      stdio: ['ignore', 'pipe', 'inherit'],
    }),
  );
  try {
    const started = await Promise.all(
      proxies.map((proxy) => lineFrom(proxy, /OPENAI_BASE_URL=(http:[^\s"]+)/)),
    );
    return await use(
      started.map((match) => match[1] as string),
      proxies,
    );
  } finally {
    await Promise.all(proxies.map(kill));
    rmSync(folder, { recursive: true });
  }
}
