import { commonFailure, errorIn, mayRetry, unitNamedIn } from './failures.ts';
import { asCount, asList, asObject, asText, type JsonObject } from './json-values.ts';
import { durationMs, NO_LIMITS } from './limit-headers.ts';
import { openai } from './openai.ts';
import type { Provider } from './provider.ts';

const MODEL_ACTION = /\/(?:models|tunedModels|endpoints)\/([^/:]+)(?::|%3[aA])(\w+)$/;
const FREE_ACTION =
  /^(?:countTokens|computeTokens|batchGenerateContent|asyncBatch\w+|fetchPredictOperation)$/;
const OPENAI_PATH = /\/openai\/|\/chat\/completions$/;
const NO_OUTPUT_PATH = /[eE]mbedContents?$|predict(?:LongRunning)?$/;

const STATUS_NAMES: Readonly<Record<number, string>> = {
  404: 'NOT_FOUND',
  410: 'ABORTED',
  429: 'RESOURCE_EXHAUSTED',
  502: 'UNAVAILABLE',
  503: 'UNAVAILABLE',
  504: 'DEADLINE_EXCEEDED',
};

/** The API takes every field name in camel case or snake case. */
function generationConfig(body: JsonObject): JsonObject {
  return asObject(body.generationConfig ?? body.generation_config);
}

function detail(error: JsonObject, type: string): JsonObject {
  return asObject(asList(error.details).find((entry) => asText(asObject(entry)['@type']).endsWith(type)));
}

/** A daily quota comes with a retry delay of seconds too, and a quota of zero never refills. */
function outlastsRetries(violation: JsonObject): boolean {
  return /PerDay|Daily/.test(asText(violation.quotaId)) || violation.quotaValue === '0';
}

function sum(first: unknown, second: unknown): number | undefined {
  const [a, b] = [asCount(first), asCount(second)];
  return a === undefined ? b : a + (b ?? 0);
}

export const gemini: Provider = {
  enforcement: 'window',
  charging: { output: 'none', cacheReads: 'charged' },
  mediaPrices: { imageTokens: 1032, audioTokensPerSecond: 32 },
  mayRetry,
  needsAskingForUsage: () => false,
  reportedLimits: () => NO_LIMITS,

  describe(request) {
    const [, model, action = ''] = MODEL_ACTION.exec(request.path) ?? [];
    if (model !== undefined) {
      const usesQuota = request.method === 'POST' && !FREE_ACTION.test(action);
      return { model, usesQuota, stream: action.startsWith('stream'), endUser: '' };
    }
    const summary = openai.describe(request);
    const callsModel =
      request.path.endsWith('/interactions') ||
      OPENAI_PATH.test(request.path) ||
      request.headers.upgrade !== undefined;
    return {
      ...summary,
      model: summary.model.replace(/^models\//, ''),
      usesQuota: summary.usesQuota && callsModel,
    };
  },

  answerForm(json) {
    const body = asObject(json);
    const toolConfig = body.toolConfig ?? body.tool_config;
    return [openai.answerForm(body), toolConfig, generationConfig(body), body.response_modalities];
  },

  outputRequest(request) {
    if (OPENAI_PATH.test(request.path)) return openai.outputRequest(request);
    const config = generationConfig(asObject(request.body));
    const candidates = asCount(config.candidateCount ?? config.candidate_count) || 1;
    return {
      capTokens: asCount(config.maxOutputTokens ?? config.max_output_tokens),
      choices: NO_OUTPUT_PATH.test(request.path) ? 0 : candidates,
    };
  },

  /** The names in snake case are those of the Interactions API. */
  usageReport(usage) {
    if (usage.prompt_tokens !== undefined) return openai.usageReport(usage);
    return openai.usageReport({
      input_tokens: sum(
        usage.promptTokenCount ?? usage.total_input_tokens,
        usage.toolUsePromptTokenCount ?? usage.total_tool_use_tokens,
      ),
      input_tokens_details: { cached_tokens: usage.cachedContentTokenCount ?? usage.total_cached_tokens },
      output_tokens: sum(
        usage.candidatesTokenCount ?? usage.total_output_tokens,
        usage.thoughtsTokenCount ?? usage.total_thought_tokens,
      ),
    });
  },

  failure(status, headers, body, wallClockMs) {
    const error = errorIn(body);
    const failure = commonFailure(status, headers, error, wallClockMs);
    const violations = asList(detail(error, 'QuotaFailure').violations).map(asObject);
    if (failure === undefined || violations.some(outlastsRetries)) return undefined;
    const delayMs = durationMs(asText(detail(error, 'RetryInfo').retryDelay));
    return {
      kind: failure.kind,
      // The delay is rounded down at times, and the message then holds the exact wait.
      retryAfterMs:
        delayMs === undefined ? failure.retryAfterMs : Math.max(delayMs, failure.retryAfterMs ?? 0),
      unit: unitNamedIn(asText(violations[0]?.quotaId)) ?? failure.unit,
    };
  },

  errorBody({ status, code, message }) {
    const name = STATUS_NAMES[status] ?? (status >= 500 ? 'INTERNAL' : 'INVALID_ARGUMENT');
    const info = { '@type': 'type.googleapis.com/google.rpc.ErrorInfo', reason: code, domain: 'headgate' };
    return { error: { code: status, message, status: name, details: [info] } };
  },
};
