import { DASHBOARDS } from '../../scripts/write-grafana/dashboards.ts';

export const panels = DASHBOARDS.flatMap((dashboard) => dashboard.panels).filter(
  (panel) => panel.type !== 'row',
);

export const queryOf = (title: string): string =>
  panels.find((panel) => panel.title === title).targets[0].expr;

/** Fills in the variables as Grafana would, for the job `headgate` and all upstreams. */
export const interpolate = (query: string, { range = '1h', rateInterval = '1m' } = {}) =>
  query
    .replaceAll('$job', 'headgate')
    .replaceAll('$upstream', '.*')
    .replaceAll('$__range', range)
    .replaceAll('$__rate_interval', rateInterval);
