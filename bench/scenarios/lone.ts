import { startFloor, startHttpProxy } from '../harness/contestants.ts';
import { startHeadgate } from '../harness/headgate.ts';
import { startMock } from '../harness/nginx.ts';
import { figure, judge, median, medianRatio, type Scenario } from '../harness/report.ts';
import { compete } from '../harness/rounds.ts';
import { SMALL_CALL } from '../workloads/sizes.ts';

export const lone: Scenario = {
  name: 'lone',
  title: 'One call at a time',
  mostSeconds: 150,
  async run(rig) {
    const mock = await startMock(rig, [SMALL_CALL]);
    const floor = await startFloor(rig, mock.url);
    const headgate = await startHeadgate(rig, mock.url);
    const contestants = [mock, floor, headgate, ...(rig.quick ? [] : [await startHttpProxy(rig, mock.url)])];
    const standings = await compete(rig, contestants, SMALL_CALL, {
      connections: 1,
      seconds: 1,
      warmUpConnections: 16,
      ...(rig.quick ? { warmUpSeconds: 2, rounds: 3 } : { warmUpSeconds: 10, rounds: 7 }),
    });
    const ratio = medianRatio(standings.addedMicros(headgate, mock), standings.addedMicros(floor, mock));
    return {
      table: [
        ['', 'median µs', 'added µs', 'p99 µs', 'CPU µs/call'],
        ...contestants.map((contestant) => [
          contestant.name,
          figure(standings.median(contestant, 'medianMicros')),
          figure(median(standings.addedMicros(contestant, mock))),
          figure(standings.median(contestant, 'p99Micros')),
          contestant === mock ? '' : figure(standings.median(contestant, 'cpuMicrosPerCall')),
        ]),
      ],
      verdicts: [judge("added latency to the floor's", ratio, 'at most', 1.25, '×')],
      samples: standings.samples,
    };
  },
};
