/** Writes grafana/dashboards: `node --import tsx scripts/write-grafana.ts`. */
import { writeFileSync } from 'node:fs';
import { DASHBOARDS } from './write-grafana/dashboards.ts';

for (const dashboard of DASHBOARDS) {
  const file = new URL(`../grafana/dashboards/${dashboard.uid}.json`, import.meta.url);
  writeFileSync(file, `${JSON.stringify(dashboard, null, 2)}\n`);
}
