import type { ServerResponse } from 'node:http';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Contestant, startFloor } from '../harness/contestants.ts';
import { Crowd } from '../harness/crowd.ts';
import { startHeadgate } from '../harness/headgate.ts';
import { figure, judge, median, medianRatio, type Scenario, type Verdict } from '../harness/report.ts';
import type { Rig } from '../harness/rig.ts';
import { turns } from '../harness/rounds.ts';
import { type StreamedCall, streamedCalls } from '../workloads/streams.ts';

const STREAMS = 2000;
/** Events leave in small groups, a timer tick apart, as from many models at work. */
const EVENTS_PER_TICK = 40;
const WAVES_PER_ROUND = 8;
const HELD_AFTER_MS = 2000;

export const streams: Scenario = {
  name: 'streams',
  title: '2,000 open streams with tokens metered, against a plain pipe',
  mostSeconds: 180,
  async run(rig) {
    const table = [['', 'CPU µs/event', 'pipe', 'ratio', 'resident MB', 'pipe']];
    const verdicts: Verdict[] = [];
    const samples: Record<string, unknown> = {};
    for (const call of streamedCalls()) {
      const { name, provider } = call;
      const metered = await OpenStreams.through(rig, call, (url) =>
        startHeadgate(rig, url, { name, providers: [provider] }),
      );
      const piped = await OpenStreams.through(rig, call, (url) => startFloor(rig, url));
      const pair = [metered, piped];
      for (const each of turns(pair, rig.quick ? 1 : 2)) await each.round();
      for (const each of turns(pair, rig.quick ? 2 : 7)) each.cpuMicros.push(await each.round());
      const ratio = medianRatio(metered.cpuMicros, piped.cpuMicros);
      table.push([
        name,
        ...pair.map(({ cpuMicros }) => figure(median(cpuMicros))),
        `${figure(ratio)}×`,
        ...pair.map(({ contestant }) => figure(contestant.child.residentBytes() / 1e6)),
      ]);
      verdicts.push(
        judge(`${name}, CPU per event to the pipe's`, ratio, 'at most', 1.3, '×'),
        judge(`${name}, events held back`, metered.heldEvents, 'at most', 0),
      );
      samples[name] = { Headgate: metered.cpuMicros, pipe: piped.cpuMicros };
      for (const each of pair) await each.finish();
    }
    return { table, verdicts, samples };
  },
};

interface Source {
  readonly response: ServerResponse;
  readonly closing: string;
}

/** Both ends of the streams through one proxy. No stream gets an event until all have passed on the one before. */
class OpenStreams {
  readonly cpuMicros: number[] = [];
  heldEvents = 0;
  readonly contestant: Contestant;
  readonly #rig: Rig;
  readonly #call: StreamedCall;
  readonly #sources: readonly Source[];
  readonly #crowd: Crowd;
  #check: (() => Promise<void>) | undefined;
  #sentBytes = 0;

  static async through(
    rig: Rig,
    call: StreamedCall,
    start: (url: string) => Promise<Contestant>,
  ): Promise<OpenStreams> {
    const sources: Source[] = [];
    const url = await rig.serve((request, response) => {
      text(request).then((body) => {
        response.writeHead(200, { 'content-type': 'text/event-stream' }).flushHeaders();
        sources.push({ response, closing: call.closing(body) });
      }, rig.fail);
    });
    const open = new OpenStreams(rig, call, await start(url), sources);
    open.#check = await open.contestant.audit?.(call);
    await open.#crowd.grow(STREAMS);
    await rig.until(() => sources.length === STREAMS);
    await open.#wave(call.opening);
    return open;
  }

  private constructor(rig: Rig, call: StreamedCall, contestant: Contestant, sources: readonly Source[]) {
    this.contestant = contestant;
    this.#rig = rig;
    this.#call = call;
    this.#sources = sources;
    this.#crowd = new Crowd(rig, contestant, call);
  }

  /** Returns the proxy's CPU microseconds per event. */
  async round(): Promise<number> {
    const before = this.contestant.child.cpuMicros();
    for (let wave = 0; wave < WAVES_PER_ROUND; wave++) await this.#wave(this.#call.event);
    return (this.contestant.child.cpuMicros() - before) / (WAVES_PER_ROUND * STREAMS);
  }

  async finish(): Promise<void> {
    for (const { response, closing } of this.#sources) response.end(closing);
    await this.#rig.until(() => this.#crowd.ended === STREAMS);
    await this.#check?.();
    await this.#rig.stop(this.contestant.child);
  }

  async #wave(event: string): Promise<void> {
    const bytes = Buffer.from(event);
    for (const [index, { response }] of this.#sources.entries()) {
      response.write(bytes);
      if ((index + 1) % EVENTS_PER_TICK === 0) await sleep(1);
    }
    this.#sentBytes += STREAMS * bytes.length;
    const missingBytes = () => this.#sentBytes - this.#crowd.receivedBytes;
    const deadlineMs = performance.now() + HELD_AFTER_MS;
    await this.#rig.until(() => missingBytes() <= 0 || performance.now() > deadlineMs, 1);
    if (missingBytes() < 0) throw new Error(`${this.contestant.name} added bytes to the streams`);
    this.heldEvents += Math.ceil(missingBytes() / bytes.length);
  }
}
