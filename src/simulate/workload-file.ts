import { dirname, resolve } from 'node:path';
import { parseYaml, readTextFile } from '../config/yaml-document.ts';
import { readReplay } from './replay.ts';
import type { Workload } from './workload.ts';
import { workloadSchema } from './workload-schema.ts';

/** Reads a YAML workload, or a per-call log when the name says so. Throws a `ConfigError`. */
export async function loadWorkload(file: string): Promise<Workload> {
  if (/\.(log|jsonl|ndjson)$/i.test(file)) return { provider: {}, ...(await readReplay(file, undefined)) };
  const { value } = parseYaml(readTextFile(file), workloadSchema, { file });
  const { traffic = [], replay, network: networkMs, duration: durationMs, ...rest } = value;
  const replayed =
    replay === undefined ? {} : await readReplay(resolve(dirname(file), replay), value.upstream);
  return { ...rest, traffic, networkMs, durationMs, ...replayed };
}
