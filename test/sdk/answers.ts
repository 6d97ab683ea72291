/** What each API answers, plain and streamed. Every answer uses 11 input and 7 output tokens. */

export const WORDS = ['Sunny', ' and warm'];
export const TOOL_CALL = { name: 'weather', input: { city: 'Oslo' } };

const TEXT = WORDS.join('');
const ARGUMENTS = JSON.stringify(TOOL_CALL.input);

function chat(body) {
  const usage = { prompt_tokens: 11, completion_tokens: 7, total_tokens: 18 };
  const head = { id: 'chatcmpl-1', created: 1, model: body.model };
  const call = {
    index: 0,
    id: 'call_1',
    type: 'function',
    function: { name: 'weather', arguments: ARGUMENTS },
  };
  const finish_reason = body.tools ? 'tool_calls' : 'stop';
  const message = { role: 'assistant', ...(body.tools ? { tool_calls: [call] } : { content: TEXT }) };
  const deltas = body.tools ? [message] : WORDS.map((content) => ({ role: 'assistant', content }));
  return {
    whole: { ...head, choices: [{ index: 0, message, finish_reason }], usage },
    opening: deltas.map((delta) => ({ ...head, choices: [{ index: 0, delta, finish_reason: null }] })),
    closing: [
      { ...head, choices: [{ index: 0, delta: {}, finish_reason }] },
      ...(body.stream_options?.include_usage ? [{ ...head, choices: [], usage }] : []),
      '[DONE]',
    ],
  };
}

function responses(body) {
  const content = [{ type: 'output_text', text: TEXT, annotations: [] }];
  const item = body.tools
    ? { type: 'function_call', id: 'fc_1', call_id: 'call_1', name: 'weather', arguments: ARGUMENTS }
    : { type: 'message', id: 'msg_1', role: 'assistant', content };
  const done = { ...item, status: 'completed' };
  const head = { id: 'resp_1', object: 'response', created_at: 1, model: body.model };
  const whole = { ...head, output: [done], usage: { input_tokens: 11, output_tokens: 7, total_tokens: 18 } };
  const type = body.tools ? 'response.function_call_arguments.delta' : 'response.output_text.delta';
  return {
    whole,
    opening: [
      { type: 'response.created', response: { ...head, output: [], usage: null } },
      { type: 'response.output_item.added', output_index: 0, item: { ...item, arguments: '', content: [] } },
      ...(body.tools ? [ARGUMENTS] : WORDS).map((delta) => ({
        type,
        item_id: item.id,
        output_index: 0,
        delta,
      })),
    ],
    closing: [
      { type: 'response.output_item.done', output_index: 0, item: done },
      { type: 'response.completed', response: whole },
    ],
  };
}

function messages(body) {
  const block = body.tools ? { type: 'tool_use', id: 'toolu_1', ...TOOL_CALL } : { type: 'text', text: TEXT };
  const stop_reason = body.tools ? 'tool_use' : 'end_turn';
  const head = { id: 'msg_1', type: 'message', role: 'assistant', model: body.model };
  const deltas = body.tools
    ? [{ type: 'input_json_delta', partial_json: ARGUMENTS }]
    : WORDS.map((text) => ({ type: 'text_delta', text }));
  const empty = body.tools ? { ...block, input: {} } : { ...block, text: '' };
  return {
    whole: { ...head, content: [block], stop_reason, usage: { input_tokens: 11, output_tokens: 7 } },
    opening: [
      {
        type: 'message_start',
        message: { ...head, content: [], usage: { input_tokens: 11, output_tokens: 1 } },
      },
      { type: 'content_block_start', index: 0, content_block: empty },
      ...deltas.map((delta) => ({ type: 'content_block_delta', index: 0, delta })),
    ],
    closing: [
      { type: 'content_block_stop', index: 0 },
      { type: 'message_delta', delta: { stop_reason, stop_sequence: null }, usage: { output_tokens: 7 } },
      { type: 'message_stop' },
    ],
  };
}

function generateContent(body) {
  const call = { functionCall: { name: 'weather', args: TOOL_CALL.input } };
  const chunk = (part, candidatesTokenCount?, finishReason?) => ({
    candidates: [{ content: { role: 'model', parts: [part] }, finishReason }],
    usageMetadata: { promptTokenCount: 11, candidatesTokenCount },
  });
  return {
    whole: chunk(body.tools ? call : { text: TEXT }, 7, 'STOP'),
    opening: body.tools ? [chunk(call)] : WORDS.map((text) => chunk({ text })),
    closing: [chunk({ text: '' }, 7, 'STOP')],
  };
}

/** The answer to a call that a loopback upstream has received. */
export function answerTo(call) {
  const api = [
    ['/chat/completions', chat],
    ['/responses', responses],
    ['/messages', messages],
    ['enerateContent', generateContent],
  ].find(([path]) => call.url.includes(path));
  return api[1](call.json());
}

export function sendEvents(call, events) {
  const newline = call.url.includes('alt=sse') ? '\r\n' : '\n';
  const response = call.stream();
  for (const event of events) {
    const name = event.type ? `event: ${event.type}${newline}` : '';
    const data = typeof event === 'string' ? event : JSON.stringify(event);
    response.write(`${name}data: ${data}${newline}${newline}`);
  }
  return response;
}
