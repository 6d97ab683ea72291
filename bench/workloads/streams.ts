import { CHAT, MESSAGES } from './endpoints.ts';
import { chatRequest } from './sizes.ts';
import { prose } from './text.ts';
import { type Workload, workload } from './workload.ts';

/** A streamed call, and the events of its answer. */
export interface StreamedCall extends Workload {
  readonly opening: string;
  readonly event: string;
  closing(requestBody: string): string;
}

export function streamedCalls(): StreamedCall[] {
  return [openaiStream(), anthropicStream()];
}

/** The caller does not ask for usage, so Headgate has to ask and then withhold the extra chunk. */
function openaiStream(): StreamedCall {
  const call = workload('OpenAI', CHAT, { ...chatRequest(prose(860)), stream: true });
  const head = {
    id: 'chatcmpl-bench',
    object: 'chat.completion.chunk',
    created: 1_700_000_000,
    model: 'gpt-4o',
  };
  const chunk = (choices: unknown[], usage: unknown) =>
    `data: ${JSON.stringify({ ...head, choices, usage })}\n\n`;
  const delta = (delta: unknown, reason: string | null) =>
    chunk([{ index: 0, delta, logprobs: null, finish_reason: reason }], null);
  const usage = chunk([], { prompt_tokens: call.usage.input, completion_tokens: call.usage.output });
  return {
    ...call,
    opening: delta({ role: 'assistant', content: '' }, null),
    event: delta({ content: ' refund' }, null),
    closing: (body) => `${delta({}, 'stop')}${body.includes('include_usage') ? usage : ''}data: [DONE]\n\n`,
  };
}

function anthropicStream(): StreamedCall {
  const messages = [{ role: 'user', content: prose(900) }];
  const call = workload('Anthropic', MESSAGES, {
    model: 'claude-sonnet-4-5',
    max_tokens: 256,
    messages,
    stream: true,
  });
  const event = (type: string, fields = {}) =>
    `event: ${type}\ndata: ${JSON.stringify({ type, ...fields })}\n\n`;
  const message = {
    id: 'msg_bench',
    content: [],
    usage: { input_tokens: call.usage.input, output_tokens: 1 },
  };
  return {
    ...call,
    opening: event('message_start', { message }),
    event: event('content_block_delta', { index: 0, delta: { type: 'text_delta', text: ' refund' } }),
    closing: () =>
      event('message_delta', {
        delta: { stop_reason: 'end_turn' },
        usage: { output_tokens: call.usage.output },
      }) + event('message_stop'),
  };
}
