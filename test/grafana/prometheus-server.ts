import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished } from 'vitest';

/** A real Prometheus on loopback, with the shipped alert rules, that scrapes `targets` until the test ends. */
export async function startPrometheus(targets: string[]) {
  const folder = mkdtempSync(join(tmpdir(), 'headgate-prometheus-'));
  const config = {
    global: { scrape_interval: '500ms', evaluation_interval: '500ms' },
    rule_files: [fileURLToPath(new URL('../../grafana/alerts.yaml', import.meta.url))],
    scrape_configs: [{ job_name: 'headgate', static_configs: [{ targets }] }],
  };
  writeFileSync(join(folder, 'config.yaml'), JSON.stringify(config));
  const server = spawn(
    'prometheus',
    ['--config.file=config.yaml', '--storage.tsdb.path=data', '--web.listen-address=127.0.0.1:0'],
    { cwd: folder, stdio: ['ignore', 'ignore', 'pipe'] },
  );
  const exited = once(server, 'exit');
  onTestFinished(async () => {
    server.kill('SIGKILL');
    await exited;
    rmSync(folder, { recursive: true });
  });
  let log = '';
  server.stderr.on('data', (chunk) => {
    log += chunk;
  });
  const listening = /Listening on.*address=(127\.0\.0\.1:[1-9]\d*)/;
  await expect.poll(() => log).toMatch(listening);
  await expect.poll(() => log).toContain('Server is ready');

  const ask = async (endpoint: string, parameters: Record<string, string>) => {
    const url = `http://${listening.exec(log)[1]}/api/v1/${endpoint}`;
    const answer = await (await fetch(url, { method: 'POST', body: new URLSearchParams(parameters) })).json();
    expect(answer.status, `${parameters.query}: ${answer.error}`).toBe('success');
    return answer.data.result;
  };
  const query = (query: string, time?: number) =>
    ask('query', time ? { query, time: String(time) } : { query });
  const value = async (text: string, time?: number) => Number((await query(text, time))[0]?.value[1]);
  const queryRange = (query: string, start: number, end: number) =>
    ask('query_range', { query, start: String(start), end: String(end), step: '0.25' });
  return {
    query,
    value,
    queryRange,
    /** A coming instant at which every target has a fresh, good scrape. On a slow machine some scrapes time out. */
    async scraped(): Promise<number> {
      const since = Date.now() / 1000;
      let instant;
      const find = async () => {
        const settledUntil = await value('min(timestamp(up))');
        if (!(settledUntil > since)) return undefined;
        const allFresh = `count(timestamp(up) > ${since} and up == 1) == ${targets.length}`;
        instant = (await queryRange(allFresh, since, settledUntil))[0]?.values[0][0];
        return instant;
      };
      await expect.poll(find, { interval: 100 }).toBeDefined();
      return instant;
    },
  };
}
