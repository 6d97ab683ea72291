import { ok } from 'node:assert/strict';
import { startHeadgate } from '../harness/headgate.ts';
import { CORES } from '../harness/machine.ts';
import { scrape } from '../harness/metrics.ts';
import { startMock } from '../harness/nginx.ts';
import { figure, judge, median, type Scenario } from '../harness/report.ts';
import { compete } from '../harness/rounds.ts';
import { SMALL_CALL } from '../workloads/sizes.ts';

export const redis: Scenario = {
  name: 'redis',
  title: 'Limits in Redis against limits in memory, 1 KB calls',
  mostSeconds: 120,
  async run(rig) {
    const { url } = await startMock(rig, [SMALL_CALL]);
    const server = await rig.startOnPort(CORES.load, (port) => [
      'redis-server',
      ...['--bind', '127.0.0.1', '--port', `${port}`, '--save', '', '--dir', rig.folder],
    ]);
    const memory = await startHeadgate(rig, url, { name: 'memory' });
    const settings = { redis: { url: `redis://127.0.0.1:${server.port}` } };
    const shared = await startHeadgate(rig, url, { name: 'Redis', settings });
    ok((await scrape(shared.url))('redis_enabled') === 1, 'Headgate is not using Redis');
    const pair = [memory, shared];
    const rounds = rig.quick ? 2 : 5;
    const busy = await compete(rig, pair, SMALL_CALL, {
      connections: 64,
      rounds,
      ...(rig.quick ? { warmUpSeconds: 2, seconds: 1 } : { warmUpSeconds: 4, seconds: 2 }),
    });
    const served = (await scrape(shared.url))('requests_total');
    const serverMicros = server.child.cpuMicros() / served;
    const alone = await compete(rig, pair, SMALL_CALL, {
      connections: 1,
      rounds,
      warmUpSeconds: 0,
      seconds: 1,
    });
    const [inMemory, inRedis] = pair.map((each) => figure(alone.median(each, 'medianMicros')));
    return {
      table: busy.table(pair, memory),
      notes: [
        `redis-server, which shares a core with wrk and the mock, spends ${figure(serverMicros)} µs of CPU a call.`,
        `A lone call takes ${inMemory} µs in memory and ${inRedis} µs with Redis.`,
      ],
      verdicts: [
        judge(
          'throughput to memory at 64 connections',
          100 * busy.ratio(shared, memory),
          'at least',
          60,
          '%',
        ),
        judge('added to a lone call', median(alone.addedMicros(shared, memory)) / 1000, 'under', 0.5, ' ms'),
      ],
      samples: { busy: busy.samples, alone: alone.samples },
    };
  },
};
