import { startFloor, startHttpProxy, startPortkey } from '../harness/contestants.ts';
import { startHeadgate } from '../harness/headgate.ts';
import { startMock, startNginxProxy } from '../harness/nginx.ts';
import { figure, judge, type Scenario } from '../harness/report.ts';
import { compete } from '../harness/rounds.ts';
import { SMALL_CALL } from '../workloads/sizes.ts';

export const small: Scenario = {
  name: 'small',
  title: '1 KB calls, 64 connections',
  mostSeconds: 300,
  async run(rig) {
    const { url } = await startMock(rig, [SMALL_CALL]);
    const portkey = await startPortkey(rig, url);
    const floor = await startFloor(rig, url);
    const headgate = await startHeadgate(rig, url);
    const httpProxy = await startHttpProxy(rig, url);
    const contestants = [await startNginxProxy(rig, url), floor, headgate, httpProxy, portkey];
    const standings = await compete(rig, contestants, SMALL_CALL, {
      connections: 64,
      ...(rig.quick
        ? { warmUpSeconds: 2, rounds: 3, seconds: 1 }
        : { warmUpSeconds: 10, rounds: 7, seconds: 2 }),
    });
    const cpuMicros = (contestant: typeof floor) => standings.median(contestant, 'cpuMicrosPerCall');
    return {
      table: standings.table(contestants, httpProxy),
      notes: [
        `Headgate spends ${figure(cpuMicros(headgate) - cpuMicros(floor))} µs of CPU a call more than the floor.`,
        'Where the core is not busy, wrk and the mock set the pace: compare CPU per call.',
      ],
      verdicts: [
        judge('throughput to @fastify/http-proxy', standings.ratio(headgate, httpProxy), 'at least', 2, '×'),
        judge('throughput to Portkey', standings.ratio(headgate, portkey), 'at least', 15, '×'),
      ],
      samples: standings.samples,
    };
  },
};
