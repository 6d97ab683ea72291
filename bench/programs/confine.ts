/**
 * Loaded before a third party's gateway, which would listen on every interface and knows real providers' addresses.
 * It then listens on loopback, and ends if it connects to anything but `--only=HOST:PORT`.
 */
import { Server, Socket, type TcpNetConnectOpts } from 'node:net';

const allowed = process.argv.find((argument) => argument.startsWith('--only='))?.slice('--only='.length);

Socket.prototype.connect = new Proxy(Socket.prototype.connect, {
  apply(connect, socket, args) {
    // `net.connect` passes its arguments on as one array.
    const { host, port } = args.flat()[0] as TcpNetConnectOpts;
    if (`${host}:${port}` === allowed) return Reflect.apply(connect, socket, args);
    console.error(`Stopped before connecting to ${host}:${port}`);
    return process.exit(1);
  },
});

Server.prototype.listen = new Proxy(Server.prototype.listen, {
  apply: (listen, server, args) =>
    Reflect.apply(listen, server, [args[0], '127.0.0.1', args.find((each) => typeof each === 'function')]),
});
