import {
  type Dashboard,
  DashboardBuilder,
  DashboardCursorSync,
  DashboardLinkBuilder,
  DashboardLinkType,
  DatasourceVariableBuilder,
  QueryVariableBuilder,
  RowBuilder,
  VariableRefresh,
  VariableSort,
} from '@grafana/grafana-foundation-sdk/dashboard';
import { OVERVIEW } from './overview.ts';
import { DATASOURCE, type DashboardPlan } from './panels.ts';
import { QUOTA_AND_TENANTS } from './quota-and-tenants.ts';

export const DASHBOARDS = [OVERVIEW, QUOTA_AND_TENANTS].map(build);

function build({ uid, title, description, rows }: DashboardPlan): Dashboard {
  const link = new DashboardLinkBuilder('Headgate').type(DashboardLinkType.Dashboards).tags(['headgate']);
  const dashboard = new DashboardBuilder(title)
    .uid(uid)
    .description(description)
    .tags(['headgate'])
    .time({ from: 'now-30m', to: 'now' })
    .refresh('30s')
    .tooltip(DashboardCursorSync.Crosshair)
    .link(link.includeVars(true).keepTime(true))
    .withVariable(new DatasourceVariableBuilder('datasource').label('Data source').type('prometheus'))
    // One job at a time: replicas of one job share a config, so their limits can be added or compared.
    .withVariable(labelVariable('job', 'Job', 'headgate_in_flight'))
    .withVariable(
      labelVariable('upstream', 'Upstream', 'headgate_in_flight{job="$job"}')
        .multi(true)
        .includeAll(true)
        .allValue('.*')
        .current({ text: 'All', value: '$__all' }),
    );
  let id = 0;
  for (const [heading, panels] of Object.entries(rows)) {
    dashboard.withRow(new RowBuilder(heading).id(++id));
    for (const panel of panels) dashboard.withPanel(panel.id(++id));
  }
  const built = dashboard.build();
  // The SDK's default hides the link to the other dashboard in a menu.
  for (const link of built.links ?? []) delete link.placement;
  return built;
}

function labelVariable(name: string, label: string, series: string): QueryVariableBuilder {
  return new QueryVariableBuilder(name)
    .label(label)
    .datasource(DATASOURCE)
    .query(`label_values(${series}, ${name})`)
    .refresh(VariableRefresh.OnTimeRangeChanged)
    .sort(VariableSort.AlphabeticalAsc);
}
