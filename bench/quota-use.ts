// Prints the worst quota use and share of 429s over every enforcement style, charging rule and binding unit.
import { CASES, KNOWLEDGE, runBacklog } from './quota-matrix.ts';

const seeds = process.argv.length > 2 ? process.argv.slice(2).map(Number) : [1];
const percent = (share: number) => `${(100 * share).toFixed(2)}%`;

for (const knowledge of Object.keys(KNOWLEDGE) as (keyof typeof KNOWLEDGE)[]) {
  const { leastUse, mostRefused } = KNOWLEDGE[knowledge];
  const runs = seeds.flatMap((seed) =>
    CASES.map((each) => {
      const { use, refused, lost } = runBacklog(knowledge, each, {}, seed);
      return { name: `${each.style}, ${each.rule}, ${each.bound}, seed ${seed}`, use, refused, lost };
    }),
  );
  console.log(
    `${knowledge}: ${runs.length} runs, least use ${percent(Math.min(...runs.map(({ use }) => use)))},`,
    `most 429s ${percent(Math.max(...runs.map(({ refused }) => refused)))},`,
    `${runs.reduce((sum, { lost }) => sum + lost, 0)} calls lost`,
  );
  for (const { name, use, refused, lost } of runs) {
    if (use >= leastUse && refused < mostRefused && lost === 0) continue;
    console.log(`  missed: ${name}: use ${percent(use)}, 429s ${percent(refused)}, ${lost} lost`);
  }
}
