// A loopback proxy that can fail as a network does.
import { once } from 'node:events';
import net from 'node:net';

export class Link {
  /** The URI that was given, through the link. */
  uri;
  #listener = net.createServer({ noDelay: true });
  /** @type {Set<net.Socket>} */
  #sockets = new Set();

  /** @param {URL | string} uri Of one loopback host. */
  constructor(uri) {
    this.uri = new URL(uri);
    const port = Number(this.uri.port);
    if (this.uri.protocol === 'mongodb:') this.uri.search = 'directConnection=true';
    this.#listener.on('connection', (near) => {
      const far = net.connect({ host: '127.0.0.1', port, noDelay: true });
      for (const [socket, other] of [[near, far], [far, near]]) {
        this.#sockets.add(socket);
        socket.on('error', () => {}).on('close', () => this.#sockets.delete(socket) && other.destroySoon());
      }
      this.join(near, far);
    });
  }

  async open() {
    await once(this.#listener.listen(0, '127.0.0.1'), 'listening');
    this.uri.port = String(/** @type {net.AddressInfo} */ (this.#listener.address()).port);
    return this;
  }

  /**
   * Carries one connection.
   * @protected
   * @param {net.Socket} near
   * @param {net.Socket} far
   */
  join(near, far) {
    near.pipe(far).pipe(near);
  }

  cut() {
    for (const socket of this.#sockets) socket.destroy();
  }

  /** The open connections carry nothing more, not even word of a close. Returns what cuts them. */
  silence() {
    const silenced = [...this.#sockets];
    this.#sockets.clear();
    for (const socket of silenced) socket.unpipe().pause();
    return () => silenced.forEach((socket) => socket.destroy());
  }

  /** From now on, new connections are cut at once. */
  refuse() {
    this.#listener.removeAllListeners('connection').on('connection', (socket) => socket.destroy());
  }

  async [Symbol.asyncDispose]() {
    this.cut();
    await once(this.#listener.close(), 'close');
  }
}
