import { z } from 'zod';
import { conditionExpression, keyExpression } from './cel/expression.ts';
import { choice, count, duration } from './scalars.ts';

export const enforcement = choice(['bucket', 'window'])
  .optional()
  .describe('How the provider enforces token limits. The default is its documented habit.');

const key = keyExpression
  .optional()
  .describe('CEL. Each value has a limit of its own; without a key all calls share one.');
const period = duration({ min: '1s', max: '7d' });

const rate = {
  key,
  limit: count().optional().describe('Requests per period.'),
  tokens: count().optional().describe('Input plus output tokens per period.'),
  inputTokens: count().optional().describe('Input tokens per period.'),
  outputTokens: count().optional().describe('Output tokens per period.'),
  period: period.describe('From 1s to 7d.'),
};

export type RateInput = z.output<z.ZodObject<typeof rate>>;

function checkRate(
  input: RateInput & { burst?: number | undefined; burstTokens?: number | undefined },
  context: z.RefinementCtx,
): void {
  const complain = (message: string, ...path: string[]) =>
    context.addIssue({ code: 'custom', message, path });
  const countsTokens = (input.tokens ?? input.inputTokens ?? input.outputTokens) !== undefined;
  if (input.limit === undefined && !countsTokens)
    complain('is required, unless tokens, inputTokens or outputTokens is set', 'limit');
  else if (input.burst !== undefined && input.limit === undefined)
    complain('counts requests, so it needs a limit', 'burst');
  else if (input.burstTokens !== undefined && !countsTokens)
    complain('needs tokens, inputTokens or outputTokens', 'burstTokens');
}

export const rateLimitSchema = z
  .strictObject({
    ...rate,
    burst: count({ min: 0 })
      .optional()
      .describe('Also paces calls under the limit: at most burst + 1 at once.'),
  })
  .superRefine(checkRate);

export const throttleSchema = z
  .strictObject({
    ...rate,
    burst: count({ min: 0 }).optional().describe('Calls that may start ahead of the pace. Default 0.'),
    burstTokens: count()
      .optional()
      .describe('Tokens that may be spent at once. Default a tenth of the limit.'),
  })
  .superRefine(checkRate);

export const quotaSchema = z
  .strictObject({
    ...rate,
    match: conditionExpression.optional().describe('CEL. The calls that this quota counts; all by default.'),
    enforcement,
  })
  .superRefine(checkRate);

export const concurrencySchema = z.strictObject({ key, limit: count().describe('Calls in flight at once.') });

export const debounceSchema = z.strictObject({
  key: keyExpression.optional().describe('CEL. Calls with the same value are merged.'),
  period: period.describe('The quiet time after which the last call runs.'),
  timeout: duration({ min: '1s', max: '70d' })
    .optional()
    .describe('The longest wait from the first call. Default ten periods.'),
  superseded: choice(['share', 'reject'])
    .prefault('share')
    .describe("Replaced callers share the winner's answer, or get a 410."),
});
