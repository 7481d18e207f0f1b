// A link between a server and its storage that counts round trips, and can stall a write halfway.
import { Link } from './link.js';
import { eventually } from './wait.js';

/** @import { Socket } from 'node:net' */

export class StorageRelay extends Link {
  /** How often a connection has begun to send after having received. */
  roundTrips = 0;
  /** @type {Socket | undefined} */
  #stalled;
  /** @type {string | undefined} */
  #marker;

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

  /**
   * @override
   * @protected
   * @param {Socket} server
   * @param {Socket} storage
   */
  join(server, storage) {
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
