import type { Policy, Rule, Upstream } from '../config/policy.ts';
import { type LimitReport, reportQuota, reportRule } from './limit-reports.ts';
import { findWarnings, type Warning } from './warnings.ts';
import { counted, figure, sourceText, timeText } from './wording.ts';

interface Section {
  readonly name: string;
  readonly summary: string;
  readonly limits: readonly LimitReport[];
}

/** What a policy does to extra work. It holds no URL, as one may come from the environment. */
export interface Report {
  readonly upstreams: readonly Section[];
  readonly rules: readonly Section[];
  readonly queue: readonly string[];
  readonly warnings: readonly Warning[];
}

export function explainPolicy(policy: Policy): Report {
  const { tenant, queue, startTimeoutMs } = policy;
  return {
    upstreams: policy.upstreams.map(explainUpstream),
    rules: policy.rules.map((rule) => explainRule(rule, policy)),
    queue: [
      `Tenants take turns, by ${sourceText(tenant)}.`,
      `A call that cannot start within ${timeText(startTimeoutMs)} gets a 429, unless a rule sets another timeout.`,
      `Past ${counted(queue.maxCalls, 'waiting call')} or ${queue.maxBytes % 2 ** 30 === 0 ? `${figure(queue.maxBytes / 2 ** 30)} GiB` : `${figure(queue.maxBytes / 2 ** 20)} MiB`}, the tenant that holds the most loses its newest call.`,
    ],
    warnings: findWarnings(policy),
  };
}

function explainUpstream(upstream: Upstream): Section {
  const { name, provider, quotas, retry } = upstream;
  const learned = quotas.length === 0 ? '; its limits are learned, and calls beyond them are delayed' : '';
  return {
    name,
    summary: `provider ${provider}; at most ${counted(retry.maxAttempts, 'attempt')} per call${learned}`,
    limits: quotas.map((quota) => reportQuota(quota, upstream)),
  };
}

function explainRule(rule: Rule, policy: Policy): Section {
  const { name, match, shadow, priority, weight, startTimeoutMs } = rule;
  const parts = [
    match ? `calls where ${sourceText(match)}` : 'every call',
    shadow && 'in shadow, so only counted',
    priority && `a head start in seconds of ${sourceText(priority)}`,
    weight && `weight ${sourceText(weight)}`,
    startTimeoutMs !== undefined && `may wait ${timeText(startTimeoutMs)}`,
  ];
  return { name, summary: parts.filter(Boolean).join('; '), limits: reportRule(rule, policy) };
}

export function reportText(file: string, { upstreams, rules, queue, warnings }: Report): string {
  const section = (kind: string, { name, summary, limits }: Section) => [
    `${kind} ${name}: ${summary}`,
    ...limits.flatMap((limit) => [
      `  ${limit.name}: ${limit.sentence}`,
      ...limit.figures.map(({ text }) => `    ${text}`),
    ]),
  ];
  const blocks = [
    ...upstreams.map((upstream) => section('Upstream', upstream)),
    ...rules.map((rule) => section('Rule', rule)),
    ['Queue', ...queue.map((line) => `  ${line}`)],
    warnings.map(({ subject, message }) => `Warning: ${subject}: ${message}`),
    [`${file} is valid${warnings.length > 0 ? `, with ${counted(warnings.length, 'warning')}` : ''}.`],
  ];
  return `${blocks
    .filter((lines) => lines.length > 0)
    .map((lines) => lines.join('\n'))
    .join('\n\n')}\n`;
}
