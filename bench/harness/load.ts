import { ok } from 'node:assert/strict';
import { rmSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { request } from 'undici';
import type { Workload } from '../workloads/workload.ts';
import type { Contestant } from './contestants.ts';
import { TENANTS } from './every-limit.ts';
import { CORES } from './machine.ts';
import type { Rig } from './rig.ts';

const SCRIPT = fileURLToPath(new URL('load.lua', import.meta.url));
/** wrk holds a whole request for each tenant, so very large ones come from fewer tenants. */
const MOST_PREPARED_BYTES = 64e6;

export interface Load {
  readonly connections: number;
  readonly seconds: number;
  /** Gives every call a user key of its own, which starts with this. */
  readonly newUsers?: string;
}

export interface Sample {
  readonly calls: number;
  readonly callsPerSecond: number;
  readonly cpuMicrosPerCall: number;
  /** Well under 1 at many connections, something other than the proxy set the pace. */
  readonly busyShare: number;
  readonly medianMicros: number;
  readonly p99Micros: number;
}

type WrkResult = Record<
  'calls' | 'micros' | 'medianMicros' | 'p99Micros' | 'badStatuses' | 'socketErrors',
  number
>;

/** Runs wrk once. Any failed call fails the scenario. */
export async function applyLoad(
  rig: Rig,
  contestant: Contestant,
  workload: Workload,
  load: Load,
): Promise<Sample> {
  const { name, url, child } = contestant;
  const bodyFile = rig.write('body', workload.body);
  const tenants = Math.min(TENANTS, Math.ceil(MOST_PREPARED_BYTES / workload.body.length));
  const headers = Object.entries({ ...workload.headers, ...contestant.headers }).flat();
  const cpuBefore = child.cpuMicros();
  const { calls, micros, medianMicros, p99Micros, badStatuses, socketErrors } = await rig.result<WrkResult>(
    CORES.load,
    [
      ...['wrk', '-t1', `-c${load.connections}`, `-d${load.seconds}s`, '--timeout', '10s', '-s', SCRIPT, url],
      ...['--', workload.path, bodyFile, `${tenants}`, load.newUsers ?? '', ...headers],
    ],
  );
  const cpuMicros = child.cpuMicros() - cpuBefore;
  rmSync(bodyFile);
  ok(
    calls > 0 && badStatuses + socketErrors === 0,
    `${name}, ${workload.name}: ${calls} answers, ${badStatuses} bad statuses, ${socketErrors} socket errors`,
  );
  return {
    calls,
    callsPerSecond: (calls / micros) * 1e6,
    cpuMicrosPerCall: cpuMicros / calls,
    busyShare: cpuMicros / micros,
    medianMicros,
    p99Micros,
  };
}

/** One call on a connection of its own. */
export async function callOnce(
  contestant: Contestant,
  { path, headers, body }: Workload,
  user = 'user-1',
): Promise<{ status: number; answer: Buffer }> {
  const response = await request(contestant.url + path, {
    method: 'POST',
    headers: { ...headers, ...contestant.headers, 'x-tenant-id': 'tenant-1', 'x-user-id': user },
    body,
    reset: true,
  });
  return { status: response.statusCode, answer: Buffer.from(await response.body.arrayBuffer()) };
}
