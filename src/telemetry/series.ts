/**
 * Metrics as plain numbers. prom-client hashes the labels at every update; here a caller finds its cell once, keeps
 * it, and adds to a field. The labels are read again only at a scrape.
 */

export interface Sample {
  /** Where it differs from the family's, as in a histogram. */
  readonly metricName?: string;
  readonly labels: Readonly<Record<string, string>>;
  readonly value: number;
}

export interface Family {
  readonly name: string;
  readonly help: string;
  readonly type: 'counter' | 'gauge' | 'histogram';
  samples(): Sample[];
}

export interface Count {
  value: number;
}

abstract class CellFamily<Label extends string, Cell> {
  readonly name: string;
  readonly help: string;
  readonly #labelNames: readonly Label[];
  protected readonly series = new Map<string, { labels: Record<Label, string>; cell: Cell }>();

  constructor(name: string, help: string, labelNames: readonly Label[]) {
    this.name = name;
    this.help = help;
    this.#labelNames = labelNames;
  }

  protected abstract createCell(): Cell;

  /** Starts the series at zero if it is new. Too slow to call for every event. */
  cell(labels: Record<Label, string>): Cell {
    const id = JSON.stringify(this.#labelNames.map((name) => labels[name]));
    let series = this.series.get(id);
    if (series === undefined) {
      series = { labels, cell: this.createCell() };
      this.series.set(id, series);
    }
    return series.cell;
  }

  forget(label: Label, value: string): void {
    for (const [id, { labels }] of this.series) if (labels[label] === value) this.series.delete(id);
  }
}

export class Counters<Label extends string> extends CellFamily<Label, Count> implements Family {
  readonly type = 'counter';

  protected createCell(): Count {
    return { value: 0 };
  }

  samples(): { labels: Record<Label, string>; value: number }[] {
    return Array.from(this.series.values(), ({ labels, cell }) => ({ labels, value: cell.value }));
  }
}

/** From an empty queue to a two-hour start timeout. */
const BOUNDS_MS = [
  5, 25, 100, 250, 500, 1000, 2500, 5000, 10_000, 20_000, 30_000, 60_000, 120_000, 300_000, 600_000,
  1_800_000, 7_200_000,
];

export class Durations {
  /** One per bound, and one for the rest. Not cumulative. */
  readonly counts = new Float64Array(BOUNDS_MS.length + 1);
  sumMs = 0;

  observe(durationMs: number): void {
    let bucket = 0;
    while (bucket < BOUNDS_MS.length && durationMs > (BOUNDS_MS[bucket] as number)) bucket++;
    (this.counts[bucket] as number)++;
    this.sumMs += durationMs;
  }
}

export class Histograms<Label extends string> extends CellFamily<Label, Durations> implements Family {
  readonly type = 'histogram';

  protected createCell(): Durations {
    return new Durations();
  }

  samples(): Sample[] {
    return [...this.series.values()].flatMap(({ labels, cell }) => {
      let total = 0;
      const buckets = Array.from(cell.counts, (count, bucket) => {
        total += count;
        const boundMs = BOUNDS_MS[bucket];
        const le = boundMs === undefined ? '+Inf' : String(boundMs / 1000);
        return { metricName: `${this.name}_bucket`, labels: { ...labels, le }, value: total };
      });
      return [
        ...buckets,
        { metricName: `${this.name}_sum`, labels, value: cell.sumMs / 1000 },
        { metricName: `${this.name}_count`, labels, value: total },
      ];
    });
  }
}

export function gauge(name: string, help: string, values: number | Sample[]): Family {
  const samples = typeof values === 'number' ? [{ labels: {}, value: values }] : values;
  return { name, help, type: 'gauge', samples: () => samples };
}

export function recordOf<Key extends string, Value>(
  keys: readonly Key[],
  create: (key: Key) => Value,
): Record<Key, Value> {
  return Object.fromEntries(keys.map((key) => [key, create(key)])) as Record<Key, Value>;
}

/** A map that makes what it lacks. */
export class Memo<Key, Value> {
  readonly #values = new Map<Key, Value>();
  readonly #create: (key: Key) => Value;

  constructor(create: (key: Key) => Value) {
    this.#create = create;
  }

  get(key: Key): Value {
    let value = this.#values.get(key);
    if (value === undefined) {
      value = this.#create(key);
      this.#values.set(key, value);
    }
    return value;
  }
}
