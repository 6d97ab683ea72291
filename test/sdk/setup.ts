import { startTestProxy } from '../support/proxy.ts';
import { startUpstream } from '../support/upstream.ts';

/** A proxy with an upstream for each provider, named after it and limited in tokens, so that usage is asked for. */
export async function startProviders(providers, rules = [], quota = { tokens: 10_000_000, period: '1m' }) {
  const upstreams = {};
  const settings = {};
  for (const provider of providers) {
    upstreams[provider] = await startUpstream();
    const url = upstreams[provider].url + (provider === 'openai' ? '/v1' : '');
    settings[provider] = { url, provider, quota };
  }
  const proxy = await startTestProxy(JSON.stringify({ upstreams: settings, rules }));
  const tokens = async (labels = {}) => [
    await proxy.metric('headgate_tokens_total', { ...labels, type: 'input' }),
    await proxy.metric('headgate_tokens_total', { ...labels, type: 'output' }),
  ];
  return { proxy, upstreams, upstream: upstreams[providers[0]], tokens };
}
