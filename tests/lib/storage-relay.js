// A loopback relay between a server and its storage. It counts round trips, and can stall a write halfway.
import { once } from 'node:events';
import net from 'node:net';
import { eventually } from './wait.js';

export class StorageRelay {
  /** How often a connection has begun to send after having received. */
  roundTrips = 0;
  #listener = net.createServer({ noDelay: true });
  /** @type {Set<net.Socket>} */
  #sockets = new Set();
  /** @type {net.Socket | undefined} */
  #stalled;
  /** @type {string | undefined} */
  #marker;

  /** @param {Record<string, string>} storage The `storage` section, with a URI of one host. */
  static async create(storage) {
    const relay = new StorageRelay(storage);
    await once(relay.#listener.listen(0, '127.0.0.1'), 'listening');
    const uri = new URL(storage.uri);
    uri.port = String(/** @type {net.AddressInfo} */ (relay.#listener.address()).port);
    if (storage.type === 'mongodb') uri.search = 'directConnection=true';
    relay.config.uri = uri.href;
    return relay;
  }

  /**
   * @private
   * @param {Record<string, string>} storage
   */
  constructor(storage) {
    /** The `storage` section that leads through the relay. */
    this.config = { ...storage };
    const port = Number(new URL(storage.uri).port);
    this.#listener.on('connection', (server) => this.#join(server, net.connect({ host: '127.0.0.1', port, noDelay: true })));
  }

  /**
   * Holds back the next write that has `marker` in it, from there on. Returns when it has.
   * @param {string} marker
   */
  async stallAt(marker) {
    this.#marker = marker;
    await eventually(`a write with ${marker}`, () => this.#stalled);
  }

  release() {
    this.#stalled?.resume();
  }

  async [Symbol.asyncDispose]() {
    for (const socket of this.#sockets) socket.destroy();
    await once(this.#listener.close(), 'close');
  }

  /**
   * @param {net.Socket} server
   * @param {net.Socket} storage
   */
  #join(server, storage) {
    for (const [socket, other] of [[server, storage], [storage, server]]) {
      this.#sockets.add(socket);
      socket.on('error', () => {}).on('close', () => other.destroySoon());
    }
    let answered = true;
    storage.on('data', () => (answered = true)).pipe(server);
    server.on('data', (/** @type {Buffer} */ chunk) => {
      if (answered) this.roundTrips++;
      answered = false;
      const cut = this.#marker ? chunk.indexOf(this.#marker) : -1;
      storage.write(cut < 0 ? chunk : chunk.subarray(0, cut));
      if (cut < 0) return;
      this.#marker = undefined;
      this.#stalled = server.pause();
      server.unshift(chunk.subarray(cut));
    });
  }
}
