import { execFileSync } from 'node:child_process';
import { chromium } from 'playwright-core';
import { expect, it, onTestFinished } from 'vitest';
import { describeWith } from '../support/programs.ts';
import { startTestProxy } from '../support/proxy.ts';
import { chatAnswer, startUpstream } from '../support/upstream.ts';

const TENANT = '<img src=x onerror="document.title=1"> & co';
const MODEL = '</svg><script>document.title=2</script>';

async function openPage() {
  const executablePath = execFileSync('which', ['chromium'], { encoding: 'utf8' }).trim();
  const browser = await chromium.launch({ executablePath, args: ['--disable-gpu', '--disable-quic'] });
  onTestFinished(() => browser.close());
  return browser.newPage();
}

describeWith(['chromium'], 'the status page in Chromium', () => {
  it('follows a backlog live, keeps names as text, loads nothing else and says when the proxy is gone', async () => {
    const provider = await startUpstream();
    const proxy = await startTestProxy(
      `
      upstreams: { openai: { url: "http://127.0.0.1:1", provider: openai, quota: { limit: 6000, period: 1m } } }
      rules: [{ name: pace, concurrency: { limit: 1 } }]`,
      { upstream: provider.url },
    );
    const page = await openPage();
    const requested = new Set();
    const complaints = [];
    page.on('request', (request) => requested.add(request.url()));
    page.on('console', (message) => complaints.push(message.text()));
    page.on('pageerror', (error) => complaints.push(error.message));
    const address = `${proxy.adminUrl}/headgate/status`;
    const response = await page.goto(address);
    expect(response.headers()['content-security-policy']).toMatch(/^default-src 'none'; script-src 'sha256-/);
    const text = (selector) => () => page.locator(selector).innerText();
    expect(await text('.verdict')()).toBe('No call is waiting.');

    const calls = Array.from({ length: 6 }, () =>
      fetch(`${proxy.url}/v1/chat/completions`, {
        method: 'POST',
        headers: { 'content-type': 'application/json', 'x-tenant-id': TENANT },
        body: JSON.stringify({ model: MODEL, messages: [] }),
      }),
    );
    (await provider.next()).reply(200, chatAnswer(), {
      'x-ratelimit-limit-requests': '10000',
      'x-ratelimit-remaining-requests': '9999',
      'x-ratelimit-reset-requests': '6ms',
    });
    await expect
      .poll(text('.verdict'))
      .toBe(`4 calls are waiting. pace.concurrency holds all of them. Tenant ${TENANT} has all of them.`);
    expect(await text('[aria-label="Deepest tenants"]')()).toContain(TENANT);
    expect(await text('[aria-label="Limits"]')()).toContain(MODEL);
    expect(await page.locator('main img, main script').count()).toBe(0);
    expect(await page.title()).toBe('Headgate status');
    for (const plot of ['Backlog', 'Quota and limits used']) {
      const line = page.locator(`svg[aria-label="${plot}"] polyline`).first();
      await expect.poll(() => line.evaluate((drawn) => drawn.getTotalLength())).toBeGreaterThan(0);
    }

    for (let answered = 1; answered < calls.length; answered++) (await provider.next()).reply();
    await Promise.all(calls);
    await expect.poll(text('.verdict')).toBe('No call is waiting.');
    expect([...requested]).toEqual([address]);
    expect(provider.calls).toHaveLength(calls.length);
    expect(complaints).toEqual([]);

    expect(await text('header small')()).toBe('Live');
    await proxy.close();
    await expect.poll(text('header small')).toBe('Headgate is not answering');
  });
});
