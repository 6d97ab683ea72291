import { createAnthropic } from '@ai-sdk/anthropic';
import { createGoogleGenerativeAI } from '@ai-sdk/google';
import { createOpenAI } from '@ai-sdk/openai';
import Anthropic from '@anthropic-ai/sdk';
import { ApiError, GoogleGenAI } from '@google/genai';
import { APICallError, generateText, jsonSchema, streamText, tool } from 'ai';
import OpenAI, { AzureOpenAI } from 'openai';
import { vi } from 'vitest';

// AzureOpenAI prefers this variable to its endpoint, and it may name a real provider.
vi.stubEnv('OPENAI_BASE_URL', undefined);

/**
 * Each SDK behind one shape. `ask` gives the answer's parts and `stream` yields them:
 * a string for text, and `{ name, input }` for a tool call.
 */

const KEY = 'test-key';
const PROMPT =
  'I am packing for a weekend of walking in the hills around Oslo. What will the weather be like there?';
const MESSAGES = [{ role: 'user', content: PROMPT }];
const SCHEMA = { type: 'object', properties: { city: { type: 'string' } } };

const parsedCall = ({ name, arguments: json }) => ({ name, input: JSON.parse(json) });

function openAiChat(client) {
  const weather = { type: 'function', function: { name: 'weather', parameters: SCHEMA } };
  const create = ({ tools, signal }, stream) =>
    client.chat.completions.create(
      { model: 'm', messages: MESSAGES, tools: tools && [weather], stream },
      { signal },
    );
  const parts = ({ content, tool_calls }) =>
    tool_calls?.map((call) => parsedCall(call.function)) ?? (content ? [content] : []);
  return {
    ask: async (options) => parts((await create(options, false)).choices[0].message),
    async *stream(options) {
      // As applications do, this relies on every chunk having a choice.
      for await (const chunk of await create(options, true)) yield* parts(chunk.choices[0].delta);
    },
  };
}

function openAiResponses(client) {
  const weather = { type: 'function', name: 'weather', parameters: SCHEMA };
  const create = ({ tools, signal }, stream) =>
    client.responses.create({ model: 'm', input: PROMPT, tools: tools && [weather], stream }, { signal });
  return {
    async ask(options) {
      const response = await create(options, false);
      return options.tools ? response.output.map(parsedCall) : [response.output_text];
    },
    async *stream(options) {
      for await (const event of await create(options, true)) {
        if (event.type === 'response.output_text.delta') yield event.delta;
        if (event.type === 'response.output_item.done' && options.tools) yield parsedCall(event.item);
      }
    },
  };
}

function anthropicMessages(client) {
  const weather = { name: 'weather', input_schema: SCHEMA };
  const body = (tools) => ({ model: 'm', max_tokens: 64, messages: MESSAGES, tools: tools && [weather] });
  const parts = (message) => message.content.map(({ text, name, input }) => text ?? { name, input });
  return {
    ask: async ({ tools, signal }) => parts(await client.messages.create(body(tools), { signal })),
    async *stream({ tools, signal }) {
      const stream = client.messages.stream(body(tools), { signal });
      for await (const event of stream) if (event.delta?.type === 'text_delta') yield event.delta.text;
      if (tools) yield* parts(await stream.finalMessage());
    },
  };
}

function genAi(client) {
  const weather = { functionDeclarations: [{ name: 'weather', parametersJsonSchema: SCHEMA }] };
  const request = ({ tools, signal }) => ({
    model: 'm',
    contents: PROMPT,
    config: { tools: tools && [weather], abortSignal: signal },
  });
  const parts = (response) =>
    response.functionCalls?.map(({ name, args }) => ({ name, input: args })) ??
    (response.text ? [response.text] : []);
  return {
    ask: async (options) => parts(await client.models.generateContent(request(options))),
    async *stream(options) {
      for await (const chunk of await client.models.generateContentStream(request(options)))
        yield* parts(chunk);
    },
  };
}

function vercel(provider) {
  const weather = tool({ inputSchema: jsonSchema(SCHEMA) });
  const request = ({ tools, signal }) => ({
    model: provider('m'),
    prompt: PROMPT,
    maxOutputTokens: 64,
    tools: tools && { weather },
    abortSignal: signal,
    // This SDK ignores x-should-retry, and would send a refused call twice more.
    maxRetries: 0,
  });
  const call = ({ toolName, input }) => ({ name: toolName, input });
  return {
    async ask(options) {
      const result = await generateText(request(options));
      return options.tools ? result.toolCalls.map(call) : [result.text];
    },
    async *stream(options) {
      for await (const part of streamText({ ...request(options), onError() {} }).fullStream) {
        if (part.type === 'error') throw part.error;
        if (part.type === 'text-delta') yield part.text;
        if (part.type === 'tool-call') yield call(part);
      }
    },
  };
}

/** `base` is the proxy's address, followed by the upstream's name where there are several. */
export const connect = {
  openai: (base) => new OpenAI({ apiKey: KEY, baseURL: `${base}/v1` }),
  azure: (base) => new AzureOpenAI({ apiKey: KEY, apiVersion: '2024-10-21', endpoint: base }),
  azureV1: (base) => new OpenAI({ apiKey: KEY, baseURL: `${base}/openai/v1` }),
  anthropic: (base) => new Anthropic({ apiKey: KEY, baseURL: base }),
  gemini: (base) => new GoogleGenAI({ apiKey: KEY, vertexai: false, httpOptions: { baseUrl: base } }),
};

const bearer = { authorization: `Bearer ${KEY}` };
const openAiError = { errorClass: OpenAI.APIError, auth: bearer };
const anthropicCall = { provider: 'anthropic', path: '/v1/messages', auth: { 'x-api-key': KEY } };
const geminiCall = {
  provider: 'gemini',
  path: '/v1beta/models/m:generateContent',
  auth: { 'x-goog-api-key': KEY },
};

export const SDKS = [
  {
    name: 'openai, chat',
    provider: 'openai',
    path: '/v1/chat/completions',
    ...openAiError,
    client: (base) => openAiChat(connect.openai(base)),
  },
  {
    name: 'openai, Responses',
    provider: 'openai',
    path: '/v1/responses',
    ...openAiError,
    client: (base) => openAiResponses(connect.openai(base)),
  },
  {
    name: 'AzureOpenAI',
    provider: 'azure',
    path: '/openai/deployments/m/chat/completions?api-version=2024-10-21',
    ...openAiError,
    auth: { 'api-key': KEY },
    client: (base) => openAiChat(connect.azure(base)),
  },
  {
    name: 'openai, Azure v1',
    provider: 'azure',
    path: '/openai/v1/chat/completions',
    ...openAiError,
    client: (base) => openAiChat(connect.azureV1(base)),
  },
  {
    name: '@anthropic-ai/sdk',
    ...anthropicCall,
    auth: bearer,
    errorClass: Anthropic.APIError,
    client: (base) => anthropicMessages(connect.anthropic(base)),
  },
  {
    name: '@google/genai',
    ...geminiCall,
    errorClass: ApiError,
    client: (base) => genAi(connect.gemini(base)),
  },
  {
    name: '@ai-sdk/openai',
    provider: 'openai',
    path: '/v1/responses',
    auth: bearer,
    errorClass: APICallError,
    client: (base) => vercel(createOpenAI({ apiKey: KEY, baseURL: `${base}/v1` })),
  },
  {
    name: '@ai-sdk/anthropic',
    ...anthropicCall,
    errorClass: APICallError,
    client: (base) => vercel(createAnthropic({ apiKey: KEY, baseURL: `${base}/v1` })),
  },
  {
    name: '@ai-sdk/google',
    ...geminiCall,
    errorClass: APICallError,
    client: (base) => vercel(createGoogleGenerativeAI({ apiKey: KEY, baseURL: `${base}/v1beta` })),
  },
];
