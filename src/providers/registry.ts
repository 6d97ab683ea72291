import { anthropic } from './anthropic.ts';
import { azure } from './azure.ts';
import { compatible } from './compatible.ts';
import { gemini } from './gemini.ts';
import { openai } from './openai.ts';

export const PROVIDERS = { openai, azure, anthropic, gemini, compatible } as const;

type ProviderName = keyof typeof PROVIDERS;

const HOSTS: readonly (readonly [RegExp, ProviderName])[] = [
  [/(?:^|\.)api\.openai\.com$/, 'openai'],
  [/\.(?:openai|services\.ai|cognitiveservices)\.azure\.(?:com|us|cn)$/, 'azure'],
  [/\.api\.cognitive\.microsoft\.com$/, 'azure'],
  [/^api\.anthropic\.com$/, 'anthropic'],
  [/^(?:generativelanguage|(?:[\w-]+-)?aiplatform)\.googleapis\.com$/, 'gemini'],
];

export function providerForHost(host: string): ProviderName {
  const name = host.toLowerCase().replace(/\.?(?::\d+)?$/, '');
  return HOSTS.find(([pattern]) => pattern.test(name))?.[1] ?? 'compatible';
}
