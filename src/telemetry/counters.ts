import { Counters, Histograms } from './series.ts';

/** Every metric that accumulates. Those that describe the present are in gauges.ts. */
export function createCounters() {
  return {
    requests: new Counters('headgate_requests_total', 'Calls that have ended, by how they ended.', [
      'upstream',
      'outcome',
    ]),
    requestDuration: new Histograms(
      'headgate_request_duration_seconds',
      'Time from the arrival of an answered call to its last byte.',
      ['upstream'],
    ),
    queueWait: new Histograms('headgate_queue_wait_seconds', 'Time in the queue before a first attempt.', [
      'upstream',
    ]),
    responses: new Counters(
      'headgate_upstream_responses_total',
      'Answers of the provider, for every attempt.',
      ['upstream', 'status'],
    ),
    firstByte: new Histograms(
      'headgate_upstream_first_byte_seconds',
      'Time from sending an attempt to the head of a successful answer.',
      ['upstream'],
    ),
    upstreamDuration: new Histograms(
      'headgate_upstream_duration_seconds',
      'Time from sending an attempt to the last byte of a successful answer.',
      ['upstream', 'model'],
    ),
    retries: new Counters('headgate_retries_total', 'Attempts after the first.', [
      'upstream',
      'cause',
      'within_headroom',
    ]),
    modelRequests: new Counters('headgate_model_requests_total', 'Calls that have ended, by model.', [
      'upstream',
      'model',
      'result',
    ]),
    tokens: new Counters('headgate_tokens_total', 'Tokens used.', ['upstream', 'model', 'type']),
    estimatedTokens: new Counters(
      'headgate_estimated_tokens_total',
      'Tokens expected beforehand, for the same calls that headgate_tokens_total counts.',
      ['upstream', 'model', 'type'],
    ),
    cacheReadTokens: new Counters(
      'headgate_cache_read_tokens_total',
      'The part of the input tokens that the provider read from its cache.',
      ['upstream', 'model'],
    ),
    tenantRequests: new Counters('headgate_tenant_requests_total', 'Calls that have ended, by tenant.', [
      'tenant',
      'result',
    ]),
    tenantTokens: new Counters('headgate_tenant_tokens_total', 'Tokens used, by tenant.', ['tenant', 'type']),
    tenantStarts: new Counters('headgate_tenant_starts_total', 'First attempts, by tenant.', ['tenant']),
    tenantWait: new Counters(
      'headgate_tenant_queue_wait_seconds_total',
      'Time in the queue before first attempts, by tenant.',
      ['tenant'],
    ),
    ruleActions: new Counters(
      'headgate_rule_actions_total',
      'Calls that a rule acted on, or that a shadow rule would have.',
      ['rule', 'action', 'shadow'],
    ),
    expressionFaults: new Counters(
      'headgate_expression_faults_total',
      'CEL expressions that read something absent or failed.',
      ['expression', 'fault'],
    ),
    keyOverflows: new Counters(
      'headgate_key_overflows_total',
      'Times that a new key had to share the overflow bucket of a limit with too many live keys.',
      ['limit'],
    ),
    reloads: new Counters('headgate_config_reloads_total', 'Attempts to reload the config.', ['result']),
    redisOutages: new Counters(
      'headgate_redis_outages_total',
      'Times that Redis became unreachable or slow.',
      [],
    ),
  };
}

export type AllCounters = ReturnType<typeof createCounters>;
