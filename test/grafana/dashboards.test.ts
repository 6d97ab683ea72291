import { readdirSync, readFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { DASHBOARDS } from '../../scripts/write-grafana/dashboards.ts';
import { panels } from './panels.ts';

const FOLDER = new URL('../../grafana/dashboards/', import.meta.url);

describe('the dashboards', () => {
  it('are current; if not, run: node --import tsx scripts/write-grafana.ts', () => {
    const committed = readdirSync(FOLDER).map((file) =>
      JSON.parse(readFileSync(new URL(file, FOLDER), 'utf8')),
    );
    expect(committed).toEqual(JSON.parse(JSON.stringify(DASHBOARDS)));
  });

  it.each(panels)('give "$title" a unit, a description and the chosen data source', (panel) => {
    expect(panel).toMatchObject({
      description: expect.stringMatching(/\.$/),
      datasource: { uid: '$datasource' },
      fieldConfig: { defaults: { unit: expect.any(String) } },
    });
    expect(panel.gridPos.x + panel.gridPos.w).toBeLessThanOrEqual(24);
  });
});
