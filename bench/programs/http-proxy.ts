/** `@fastify/http-proxy` with its defaults. */
import httpProxy from '@fastify/http-proxy';
import Fastify from 'fastify';

const app = Fastify();
await app.register(httpProxy, { upstream: process.argv[2] ?? '' });
console.log(await app.listen({ host: '127.0.0.1', port: 0 }));
