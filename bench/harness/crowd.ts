import { request } from 'node:http';
import type { Workload } from '../workloads/workload.ts';
import type { Contestant } from './contestants.ts';
import { TENANTS } from './every-limit.ts';
import type { Rig } from './rig.ts';

/** Fewer than a listen queue holds. */
const OPENED_AT_ONCE = 200;

/** Callers who each hold a connection of their own. A socket error or a status but 200 fails the scenario. */
export class Crowd {
  size = 0;
  receivedBytes = 0;
  ended = 0;
  readonly #rig: Rig;
  readonly #url: string;
  readonly #workload: Workload;
  #sent = 0;

  constructor(rig: Rig, { url }: Contestant, workload: Workload) {
    this.#rig = rig;
    this.#url = url + workload.path;
    this.#workload = workload;
  }

  async grow(count: number): Promise<void> {
    for (let left = count; left > 0; left -= OPENED_AT_ONCE) {
      for (let index = 0; index < Math.min(left, OPENED_AT_ONCE); index++) this.#call();
      await this.#rig.until(() => this.#sent === this.size);
    }
  }

  #call(): void {
    const { fail } = this.#rig;
    const tenant = this.size++ % TENANTS;
    const headers = {
      ...this.#workload.headers,
      'x-tenant-id': `tenant-${tenant}`,
      'x-user-id': `user-${tenant}`,
    };
    const call = request(this.#url, { method: 'POST', headers, agent: false }, (response) => {
      if (response.statusCode !== 200) fail(new Error(`${this.#url} answered ${response.statusCode}`));
      response.on('data', (chunk: Buffer) => {
        this.receivedBytes += chunk.length;
      });
      response.on('end', () => this.ended++).on('error', fail);
    });
    call.on('error', fail).end(this.#workload.body, () => this.#sent++);
    this.#rig.onClose(() => call.destroy());
  }
}
