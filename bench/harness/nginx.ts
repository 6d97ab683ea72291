import { statSync } from 'node:fs';
import type { Workload } from '../workloads/workload.ts';
import type { Contestant } from './contestants.ts';
import { CORES } from './machine.ts';
import type { Rig } from './rig.ts';

/** Below this, one write of head and body is cheaper than `sendfile`. */
const SENDFILE_BYTES = 32 * 1024;

/**
 * The provider. It answers with the workload that `x-workload` names, or else the first.
 * `mirror` makes nginx read the whole request before it answers, and `error_page` lets a file answer a POST.
 */
export function startMock(rig: Rig, workloads: readonly Workload[]): Promise<Contestant> {
  const locations = workloads.map(({ id, answer, answerHeaders }) => {
    const file = rig.write('answer', answer);
    const headers = Object.entries(answerHeaders).map(([name, value]) => `add_header ${name} "${value}";`);
    const sendfile = statSync(file).size > SENDFILE_BYTES ? 'on' : 'off';
    return `location = /answers/${id} { internal; alias ${file}; sendfile ${sendfile}; ${headers.join(' ')} }`;
  });
  return startNginx(
    rig,
    'no proxy',
    CORES.load,
    (port) => `
      map $http_x_workload $workload { "" ${workloads[0]?.id}; default $http_x_workload; }
      server {
        listen 127.0.0.1:${port} backlog=4096;
        default_type application/json;
        open_file_cache max=100;
        etag off;
        max_ranges 0;
        location / {
          root /;
          try_files ${rig.write('exists', '')} =500;
          mirror /read;
          error_page 405 =200 /answers/$workload;
        }
        location = /read { internal; return 204; }
        ${locations.join('\n')}
      }`,
  );
}

export function startNginxProxy(rig: Rig, upstreamUrl: string): Promise<Contestant> {
  return startNginx(
    rig,
    'nginx',
    CORES.proxy,
    (port) => `
      upstream provider { server ${new URL(upstreamUrl).host}; keepalive 128; keepalive_requests 1000000000; }
      server {
        listen 127.0.0.1:${port};
        location / { proxy_pass http://provider; proxy_http_version 1.1; proxy_set_header Connection ""; }
      }`,
  );
}

async function startNginx(
  rig: Rig,
  name: string,
  core: number,
  servers: (port: number) => string,
): Promise<Contestant> {
  const temporaryPaths = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map(
    (kind) => `${kind}_temp_path ${rig.folder}/nginx-${kind};`,
  );
  const config = (port: number) => `
    daemon off;
    master_process off;
    pid ${rig.write('nginx.pid', '')};
    error_log stderr error;
    events { worker_connections 4096; }
    http {
      access_log off;
      keepalive_requests 1000000000;
      client_max_body_size 16m;
      client_body_buffer_size 16m;
      ${temporaryPaths.join('\n')}
      ${servers(port)}
    }`;
  const { child, port } = await rig.startOnPort(core, (port) => [
    'nginx',
    '-c',
    rig.write('nginx.conf', config(port)),
  ]);
  return { name, url: `http://127.0.0.1:${port}`, child };
}
