import * as common from '@grafana/grafana-foundation-sdk/common';
import { ThresholdsConfigBuilder, ThresholdsMode } from '@grafana/grafana-foundation-sdk/dashboard';
import { DataqueryBuilder } from '@grafana/grafana-foundation-sdk/prometheus';
import { PanelBuilder as StatBuilder } from '@grafana/grafana-foundation-sdk/stat';
import { PanelBuilder as GraphBuilder } from '@grafana/grafana-foundation-sdk/timeseries';

export interface DashboardPlan {
  readonly uid: string;
  readonly title: string;
  readonly description: string;
  readonly rows: Readonly<Record<string, readonly (StatBuilder | GraphBuilder)[]>>;
}

interface PanelPlan {
  readonly title: string;
  readonly description: string;
  /** One of Grafana's unit ids. */
  readonly unit: string;
  /** Out of 24. */
  readonly width?: number;
}

interface StatPlan extends PanelPlan {
  readonly query: string;
  readonly orangeFrom?: number;
  readonly redFrom?: number;
}

interface GraphPlan extends PanelPlan {
  /** PromQL by legend. */
  readonly queries: Readonly<Record<string, string>>;
  readonly stacked?: boolean;
}

export const DATASOURCE = { type: 'prometheus', uid: '$datasource' };

export function stat(plan: StatPlan): StatBuilder {
  const { query, orangeFrom, redFrom, unit } = plan;
  const steps = [
    { value: null, color: (orangeFrom ?? redFrom) === undefined ? 'text' : 'green' },
    ...(orangeFrom === undefined ? [] : [{ value: orangeFrom, color: 'orange' }]),
    ...(redFrom === undefined ? [] : [{ value: redFrom, color: 'red' }]),
  ];
  const panel = new StatBuilder()
    .span(plan.width ?? 4)
    .height(4)
    .withTarget(new DataqueryBuilder().refId('A').expr(query).instant())
    .graphMode(common.BigValueGraphMode.None)
    .reduceOptions(new common.ReduceDataOptionsBuilder().calcs(['lastNotNull']))
    .thresholds(new ThresholdsConfigBuilder().mode(ThresholdsMode.Absolute).steps(steps));
  if (unit === 'locale') panel.decimals(0);
  return described(panel, plan);
}

export function graph(plan: GraphPlan): GraphBuilder {
  const targets = Object.entries(plan.queries).map(([legend, query], index) =>
    new DataqueryBuilder()
      .refId(String.fromCharCode(65 + index))
      .expr(query)
      .legendFormat(legend)
      .range(),
  );
  const stacking = plan.stacked ? common.StackingMode.Normal : common.StackingMode.None;
  const panel = new GraphBuilder()
    .span(plan.width ?? 8)
    .height(8)
    .targets(targets)
    .min(0)
    .lineWidth(1)
    .fillOpacity(plan.stacked ? 45 : 8)
    .showPoints(common.VisibilityMode.Never)
    .stacking(new common.StackingConfigBuilder().mode(stacking))
    .legend(
      new common.VizLegendOptionsBuilder()
        .showLegend(true)
        .displayMode(common.LegendDisplayMode.List)
        .placement(common.LegendPlacement.Bottom),
    )
    .tooltip(
      new common.VizTooltipOptionsBuilder()
        .mode(common.TooltipDisplayMode.Multi)
        .sort(common.SortOrder.Descending),
    );
  if (plan.unit === 'percentunit') panel.axisSoftMax(1);
  return described(panel, plan);
}

function described<Panel extends StatBuilder | GraphBuilder>(panel: Panel, plan: PanelPlan): Panel {
  panel.title(plan.title).description(plan.description).unit(plan.unit).datasource(DATASOURCE);
  return panel;
}
