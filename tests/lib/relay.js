// A link between a server and its source that can stall table copies at a chosen byte, which pins a test's next
// step inside a snapshot on a machine of any speed. Replication connections are never stalled.
import { Link } from './link.js';
import { eventually } from './wait.js';

/** @import { Socket } from 'node:net' */

export class Relay extends Link {
  /** @type {Set<Socket>} */
  #stalled = new Set();
  /** @type {(chunk: Buffer) => boolean} */
  #shouldStall = () => false;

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

  /**
   * @override
   * @protected
   * @param {Socket} server
   * @param {Socket} source
   */
  join(server, source) {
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
