// A loopback relay between a server and its source. It can stall table copies at a chosen byte, which pins a
// test's next step inside a snapshot on a machine of any speed. Replication connections are never stalled.
import { once } from 'node:events';
import net from 'node:net';
import { eventually } from './wait.js';

export class Relay {
  #listener = net.createServer({ noDelay: true });
  /** @type {Set<net.Socket>} */
  #sockets = new Set();
  /** @type {Set<net.Socket>} */
  #stalled = new Set();
  /** @type {(chunk: Buffer) => boolean} */
  #shouldStall = () => false;

  /** @param {URL} source */
  static async create(source) {
    const relay = new Relay(source);
    await once(relay.#listener.listen(0, '127.0.0.1'), 'listening');
    relay.uri.host = `127.0.0.1:${/** @type {net.AddressInfo} */ (relay.#listener.address()).port}`;
    return relay;
  }

  /**
   * @private
   * @param {URL} source
   */
  constructor(source) {
    /** The source's URI, through the relay. */
    this.uri = new URL(source);
    this.#listener.on('connection', (server) =>
      this.#join(server, net.connect({ host: source.hostname, port: Number(source.port || 5432), noDelay: true })));
  }

  /**
   * Until `release`, stalls each connection at the first chunk from the source that `condition` accepts.
   * Returns when one has stalled.
   * @param {(chunk: Buffer) => boolean} condition
   */
  async stall(condition) {
    this.#shouldStall = condition;
    await eventually('a table copy to reach the place where it is to stall', () => this.#stalled.size > 0);
  }

  release() {
    this.#shouldStall = () => false;
    for (const socket of this.#stalled) socket.resume();
    this.#stalled.clear();
  }

  /** From now on, new connections are cut at once. */
  refuse() {
    this.#listener.removeAllListeners('connection').on('connection', (socket) => socket.destroy());
  }

  async [Symbol.asyncDispose]() {
    for (const socket of this.#sockets) socket.destroy();
    await once(this.#listener.close(), 'close');
  }

  /**
   * @param {net.Socket} server
   * @param {net.Socket} source
   */
  #join(server, source) {
    for (const [socket, other] of [[server, source], [source, server]]) {
      this.#sockets.add(socket);
      socket.on('error', () => {}).on('close', () => {
        this.#sockets.delete(socket);
        other.destroySoon();
      });
    }
    let replication = false;
    server.on('data', (chunk) => (replication ||= chunk.includes('replication\0database\0')));
    server.pipe(source);

    server.on('drain', () => this.#stalled.has(source) || source.resume());
    source.on('data', (/** @type {Buffer} */ chunk) => {
      if (!replication && this.#shouldStall(chunk)) {
        this.#stalled.add(source);
        source.pause().unshift(chunk);
      } else if (!server.write(chunk)) {
        source.pause();
      }
    });
  }
}
