// Starts an installed proxy in front of a loopback upstream, sends one call through it and stops it.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { createInterface } from 'node:readline';

const upstream = createServer((request, response) => response.end(`upstream saw ${request.url}`));
await once(upstream.listen(0, '127.0.0.1'), 'listening');
const flags = ['--upstream', `http://127.0.0.1:${upstream.address().port}/v1`, '--listen', '127.0.0.1:0'];
const proxy = spawn(process.argv[2], ['--config', 'headgate.yaml', ...flags], {
  stdio: ['ignore', 'pipe', 'inherit'],
  timeout: 120_000,
});
const exited = once(proxy, 'exit');
try {
  const [startLine] = await once(createInterface(proxy.stdout), 'line');
  const [, origin] = /BASE_URL=(http:\/\/127\.0\.0\.1:\d+)/.exec(startLine);
  const answer = await fetch(`${origin}/v1/models`);
  assert.equal(await answer.text(), 'upstream saw /v1/models');
  assert.equal(answer.headers.get('x-headgate-attempts'), '1');
  assert.match(await (await fetch(`${origin}/metrics`)).text(), /headgate_requests_total\{.*"served".*\} 1/);
  assert.ok((await fetch(`${origin}/headgate/status`, { headers: { accept: 'text/html' } })).ok);
} finally {
  proxy.kill();
  upstream.close();
}
assert.deepEqual(await exited, [0, null]);
console.log('The installed proxy forwarded a call and stopped cleanly.');
