import { ok } from 'node:assert/strict';
import type { ServerResponse } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { Crowd } from '../harness/crowd.ts';
import { startHeadgate } from '../harness/headgate.ts';
import { scrape } from '../harness/metrics.ts';
import { figure, judge, type Scenario } from '../harness/report.ts';
import { SMALL_CALL } from '../workloads/sizes.ts';

const CALLERS = 10_000;
const SLOTS = 50;
const SETTLE_MS = 1000;

export const waiting: Scenario = {
  name: 'waiting',
  title: '10,000 callers waiting on real sockets',
  mostSeconds: 120,
  async run(rig) {
    const held: ServerResponse[] = [];
    let holding = true;
    const answer = (response: ServerResponse) =>
      response.setHeader('content-type', 'application/json').end(SMALL_CALL.answer);
    const url = await rig.serve((request, response) => {
      request.resume().on('end', () => (holding ? held.push(response) : answer(response)));
    });
    const headgate = await startHeadgate(rig, url, { slots: SLOTS });
    const { child } = headgate;
    const check = await headgate.audit(SMALL_CALL);
    const crowd = new Crowd(rig, headgate, SMALL_CALL);
    await crowd.grow(SLOTS);
    await rig.until(() => held.length === SLOTS);
    await sleep(SETTLE_MS);
    const bytesBefore = child.residentBytes();

    await crowd.grow(CALLERS);
    await rig.until(async () => (await scrape(headgate.url))('queue_depth') === CALLERS, 250);
    await sleep(SETTLE_MS);
    const bytesAfter = child.residentBytes();
    const [cpuBefore, startMs] = [child.cpuMicros(), performance.now()];
    await sleep(rig.quick ? 4000 : 20_000);
    const cpuPercent = (100 * (child.cpuMicros() - cpuBefore)) / 1000 / (performance.now() - startMs);
    const bytesLater = child.residentBytes();
    ok(crowd.ended === 0, 'Some callers did not wait');

    holding = false;
    const releaseMs = performance.now();
    held.forEach(answer);
    await rig.until(() => crowd.ended === crowd.size);
    const drainMs = performance.now() - releaseMs;
    await check();
    const kilobytesEach =
      ((Math.max(bytesAfter, bytesLater) - bytesBefore) / CALLERS - SMALL_CALL.body.length) / 1000;
    return {
      table: [
        ['', 'resident MB'],
        ['nobody waiting', figure(bytesBefore / 1e6)],
        ['all waiting', figure(bytesAfter / 1e6)],
        ['at the end of the wait', figure(bytesLater / 1e6)],
      ],
      notes: [`Once the provider answered, all were served in ${figure(drainMs)} ms.`],
      verdicts: [
        judge('memory for each beyond its body', kilobytesEach, 'under', 25, ' KB'),
        judge('CPU while they wait', cpuPercent, 'under', 2, '%'),
      ],
      samples: { bytesBefore, bytesAfter, bytesLater, drainMs },
    };
  },
};
