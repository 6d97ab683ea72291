import { collectDefaultMetrics, type Metric, Registry } from 'prom-client';
import type { Family } from './series.ts';

/** Node's own metrics watch the event loop and the collector, so a process registers them once. */
const processRegistry = new Registry();
collectDefaultMetrics({ register: processRegistry });
// Gauges named like counters, which promtool rejects. Each is the sum of a labelled gauge that stays.
for (const kind of ['handles', 'requests', 'resources']) {
  processRegistry.removeSingleMetric(`nodejs_active_${kind}_total`);
}

/** The given metrics and Node's, in Prometheus's text format. */
export async function expose(families: readonly Family[]): Promise<{ contentType: string; body: string }> {
  const registry = Registry.merge([processRegistry]);
  for (const family of families) {
    const { name, help, type } = family;
    const values = family.samples();
    // A registry asks no more of a metric than this, and its Histogram cannot be given finished counts.
    const metric = { name, get: () => ({ name, help, type, values }) };
    registry.registerMetric(metric as unknown as Metric);
  }
  return { contentType: registry.contentType, body: await registry.metrics() };
}
