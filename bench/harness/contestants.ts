import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import type { Workload } from '../workloads/workload.ts';
import type { Child } from './child.ts';
import { CORES, PORTKEY_VERSION } from './machine.ts';
import type { Rig } from './rig.ts';

export interface Contestant {
  readonly name: string;
  readonly url: string;
  readonly child: Child;
  /** What it needs on every call. */
  readonly headers?: Readonly<Record<string, string>>;
  /** Called before a workload. The check that it returns is called after, and throws if work was skipped. */
  audit?(workload: Workload): Promise<() => Promise<void>>;
}

export const LOOPBACK_URL = /http:\/\/127\.0\.0\.1:\d+/;

export function startFloor(rig: Rig, upstreamUrl: string): Promise<Contestant> {
  return startProgram(rig, 'floor', 'floor', upstreamUrl);
}

export function startHttpProxy(rig: Rig, upstreamUrl: string): Promise<Contestant> {
  return startProgram(rig, '@fastify/http-proxy', 'http-proxy', upstreamUrl);
}

export async function startPortkey(rig: Rig, upstreamUrl: string): Promise<Contestant> {
  const prefix = join(rig.folder, 'portkey');
  await promisify(execFile)(
    'npm',
    [
      'install',
      '--prefix',
      prefix,
      '--ignore-scripts',
      '--no-audit',
      `@portkey-ai/gateway@${PORTKEY_VERSION}`,
    ],
    { timeout: 90_000 },
  );
  const { child, port } = await rig.startOnPort(CORES.proxy, (port) => [
    process.execPath,
    `--import=${rig.program('confine')}`,
    join(prefix, 'node_modules/@portkey-ai/gateway/build/start-server.js'),
    '--headless',
    `--port=${port}`,
    `--only=${new URL(upstreamUrl).host}`,
  ]);
  const headers = { 'x-portkey-provider': 'openai', 'x-portkey-custom-host': `${upstreamUrl}/v1` };
  return { name: 'Portkey', url: `http://127.0.0.1:${port}`, child, headers };
}

async function startProgram(
  rig: Rig,
  name: string,
  program: string,
  upstreamUrl: string,
): Promise<Contestant> {
  const child = rig.start(CORES.proxy, [process.execPath, rig.program(program), upstreamUrl]);
  return { name, url: await child.prints(LOOPBACK_URL), child };
}
