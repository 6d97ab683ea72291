import { CORES } from '../harness/machine.ts';
import { figure, judge, median, type Scenario } from '../harness/report.ts';
import { turns } from '../harness/rounds.ts';

const BACKLOGS = [1000, 10_000, 100_000];
const TENANT_COUNTS = [1, 100, 10_000];
const DECISIONS = 10_000;
const ROUNDS = 3;

export const scheduler: Scenario = {
  name: 'scheduler',
  title: 'The scheduler alone, with half of its backlog blocked on keys of their own',
  mostSeconds: 180,
  async run(rig) {
    const ends = (values: number[]) => (rig.quick ? [Math.min(...values), Math.max(...values)] : values);
    const cases = ends(BACKLOGS).flatMap((waiting) =>
      ends(TENANT_COUNTS).map((tenants) => ({ waiting, tenants, micros: [] as number[] })),
    );
    // A process for each, so that none pays for another's heap.
    for (const { waiting, tenants, micros } of turns(cases, rig.quick ? 1 : 2)) {
      const command = [
        process.execPath,
        ...rig.profileFlags(`${waiting}-calls-${tenants}-tenants`),
        rig.program('backlog'),
        ...[waiting, tenants, DECISIONS, ROUNDS].map(String),
      ];
      micros.push(...(await rig.result<number[]>(CORES.proxy, command)));
    }
    const costs = cases.map(({ micros }) => median(micros));
    const smallest = costs[0] ?? Number.NaN;
    return {
      table: [
        ['waiting', 'tenants', 'CPU µs/decision', 'to the first'],
        ...cases.map(({ waiting, tenants, micros }) =>
          [waiting, tenants, median(micros), median(micros) / smallest].map(figure),
        ),
      ],
      notes: ["A decision is one call's arrival, turn, start and settlement, garbage collection included."],
      verdicts: [judge('growth of the cost per decision', Math.max(...costs) / smallest, 'under', 3, '×')],
      samples: cases,
    };
  },
};
