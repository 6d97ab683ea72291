import type { ProviderName } from '../../src/config/policy.ts';

/** One call and the mock's answer to it. */
export interface Workload {
  readonly name: string;
  /** Tells the mock which answer to give. */
  readonly id: string;
  readonly provider: ProviderName;
  readonly path: string;
  readonly headers: Readonly<Record<string, string>>;
  readonly body: Buffer;
  readonly answer: Buffer;
  readonly answerHeaders: Readonly<Record<string, string>>;
  /** The tokens that the answer reports. */
  readonly usage: Tokens;
}

export interface Tokens {
  readonly input: number;
  readonly output: number;
}

/** How a provider's endpoint is called, and how it answers. */
export interface Endpoint {
  readonly provider: ProviderName;
  readonly path: string;
  readonly credential: Readonly<Record<string, string>>;
  answer(usage: Tokens): unknown;
}

const OUTPUT_TOKENS = 97;

export function workload(
  name: string,
  endpoint: Endpoint,
  request: unknown,
  tokens?: Partial<Tokens>,
): Workload {
  const id = name.toLowerCase().replace(/\W+/g, '-');
  const body = Buffer.from(JSON.stringify(request));
  const usage = { input: Math.round(body.length / 4.5), output: OUTPUT_TOKENS, ...tokens };
  return {
    name,
    id,
    provider: endpoint.provider,
    path: endpoint.path,
    headers: { 'content-type': 'application/json', ...endpoint.credential, 'x-workload': id },
    body,
    answer: Buffer.from(JSON.stringify(endpoint.answer(usage))),
    answerHeaders: {},
    usage,
  };
}
