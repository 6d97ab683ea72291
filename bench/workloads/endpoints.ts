import { prose } from './text.ts';
import type { Endpoint } from './workload.ts';

const KEY = 'sk-bench-0123456789abcdef0123456789abcdef01234567';
const text = prose(420);

export const CHAT: Endpoint = {
  provider: 'openai',
  path: '/v1/chat/completions',
  credential: { authorization: `Bearer ${KEY}` },
  answer: ({ input, output }) => ({
    id: 'chatcmpl-bench',
    object: 'chat.completion',
    created: 1_700_000_000,
    model: 'gpt-4o-2024-08-06',
    choices: [
      {
        index: 0,
        message: { role: 'assistant', content: text, refusal: null },
        logprobs: null,
        finish_reason: 'stop',
      },
    ],
    usage: {
      prompt_tokens: input,
      completion_tokens: output,
      total_tokens: input + output,
      prompt_tokens_details: { cached_tokens: 0, audio_tokens: 0 },
      completion_tokens_details: { reasoning_tokens: 0, audio_tokens: 0 },
    },
    service_tier: 'default',
    system_fingerprint: 'fp_bench',
  }),
};

export const AZURE_CHAT: Endpoint = {
  ...CHAT,
  provider: 'azure',
  path: '/openai/deployments/support/chat/completions?api-version=2024-10-21',
  credential: { 'api-key': KEY },
};

export const RESPONSES: Endpoint = {
  ...CHAT,
  path: '/v1/responses',
  answer: ({ input, output }) => ({
    id: 'resp_bench',
    object: 'response',
    status: 'completed',
    error: null,
    model: 'gpt-4o-2024-08-06',
    output: [
      { type: 'message', role: 'assistant', content: [{ type: 'output_text', text, annotations: [] }] },
    ],
    usage: { input_tokens: input, output_tokens: output, total_tokens: input + output },
  }),
};

export const MESSAGES: Endpoint = {
  provider: 'anthropic',
  path: '/v1/messages',
  credential: { 'x-api-key': KEY, 'anthropic-version': '2023-06-01' },
  answer: ({ input, output }) => ({
    id: 'msg_bench',
    type: 'message',
    role: 'assistant',
    model: 'claude-sonnet-4-5',
    content: [{ type: 'text', text }],
    stop_reason: 'end_turn',
    usage: { input_tokens: input, cache_read_input_tokens: 0, output_tokens: output },
  }),
};

export const GENERATE_CONTENT: Endpoint = {
  provider: 'gemini',
  path: '/v1beta/models/gemini-2.5-flash:generateContent',
  credential: { 'x-goog-api-key': KEY },
  answer: ({ input, output }) => ({
    candidates: [{ content: { role: 'model', parts: [{ text }] }, finishReason: 'STOP', index: 0 }],
    usageMetadata: { promptTokenCount: input, candidatesTokenCount: output, totalTokenCount: input + output },
    modelVersion: 'gemini-2.5-flash',
  }),
};
