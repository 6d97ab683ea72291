import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { ConfigError } from '../../src/config/config-error.ts';
import { parsePolicy } from '../../src/config/load.ts';

export const parse = (text, options = {}) => parsePolicy(text, { file: 'f.yaml', env: {}, ...options });

/** A config with one rule, whose own lines start on line 3. */
export const withRule = (...lines) => `rules:\n  - name: a\n${lines.map((line) => `    ${line}\n`).join('')}`;

export function errorOf(text, options = {}) {
  try {
    parse(text, options);
  } catch (error) {
    if (error instanceof ConfigError) return error.message;
    throw error;
  }
  throw new Error('The config was accepted');
}

/** A policy's settings, for comparing two files. */
export const settingsOf = (policy) => JSON.parse(JSON.stringify({ ...policy, origin: undefined }));

export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'headgate-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}
