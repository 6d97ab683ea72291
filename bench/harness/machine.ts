import { execFileSync, spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { cpus, loadavg, release, totalmem } from 'node:os';
import { join } from 'node:path';
import { ROOT } from './build.ts';

export const PORTKEY_VERSION = '1.15.2';

/** The proxy under test has one core to itself. The load, the mock and this process share the other. */
export const CORES = chooseCores();

function chooseCores(): { readonly load: number; readonly proxy: number } {
  const list = /Cpus_allowed_list:\s*(\S+)/.exec(readFileSync('/proc/self/status', 'utf8'))?.[1] ?? '';
  const ends = list.split(/[,-]/).map(Number);
  const [load, proxy] = [Math.min(...ends), Math.max(...ends)];
  if (load === proxy) throw new Error('The benchmarks need two cores.');
  return { load, proxy };
}

export function pinToLoadCore(): void {
  execFileSync('taskset', ['--all-tasks', '--cpu-list', '--pid', `${CORES.load}`, `${process.pid}`]);
}

export function describeMachine(): Record<string, string> {
  const library = (name: string) =>
    `${name} ${JSON.parse(readFileSync(join(ROOT, 'node_modules', name, 'package.json'), 'utf8')).version}`;
  const program = (name: string) =>
    `${name} ${/\d+\.\d+\.\d+/.exec(outputOf(name, '-v'))?.[0] ?? 'not found'}`;
  return {
    date: new Date().toISOString(),
    commit: outputOf('git', 'describe', '--always', '--dirty'),
    hardware: `${cpus()[0]?.model}, ${cpus().length} cores, ${Math.round(totalmem() / 2 ** 30)} GiB`,
    system: `Linux ${release()}, load average ${loadavg()[0]} at the start`,
    cores: `the proxy on ${CORES.proxy}; wrk, the mock and Redis on ${CORES.load}`,
    programs: [`node ${process.versions.node}`, ...['nginx', 'wrk', 'redis-server'].map(program)].join(', '),
    libraries: [
      ...['fastify', 'undici', '@fastify/http-proxy'].map(library),
      `@portkey-ai/gateway ${PORTKEY_VERSION}`,
    ].join(', '),
  };
}

function outputOf(program: string, ...args: string[]): string {
  const { stdout, stderr } = spawnSync(program, args, { cwd: ROOT, encoding: 'utf8' });
  return `${stdout ?? ''}${stderr ?? ''}`.trim();
}
