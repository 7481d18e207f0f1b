// A bare RSocket client over WebSocket, which sends what it is told to.
import { on, once } from 'node:events';
import { BSON } from 'mongodb';
import { token } from './token.js';
import { PATIENCE_SECONDS } from './wait.js';

/**
 * @import { Line } from './replica.js'
 * @typedef {{stream: number, type: number, flags: number, body: Buffer}} Frame
 */

export const Type = { SETUP: 1, KEEPALIVE: 3, REQUEST_RESPONSE: 4, REQUEST_STREAM: 6, REQUEST_N: 8, CANCEL: 9, PAYLOAD: 10, ERROR: 11 };
export const Flag = { METADATA: 0x100, RESPOND: 0x80, COMPLETE: 0x40, NEXT: 0x20 };

/**
 * @param {number} value
 * @param {number} bytes
 */
export function unsigned(value, bytes = 4) {
  const buffer = Buffer.alloc(bytes);
  buffer.writeUIntBE(value, 0, bytes);
  return buffer;
}

export class RSocket {
  #socket;
  #messages;
  #type = 'application/json';

  /** @param {{url: string}} server */
  static async open({ url }) {
    const peer = new RSocket(new WebSocket(`${url.replace('http', 'ws')}/sync/stream`));
    await once(peer.#socket, 'open');
    return peer;
  }

  /**
   * @private
   * @param {WebSocket} socket
   */
  constructor(socket) {
    this.#socket = Object.assign(socket, { binaryType: 'arraybuffer' });
    this.#messages = on(socket, 'message', { close: ['close'] });
    /** @type {Promise<number>} The WebSocket's closing code. */
    this.closed = new Promise((resolve) => socket.addEventListener('close', ({ code }) => resolve(code)));
  }

  get extensions() {
    return this.#socket.extensions;
  }

  /** @param {string | Buffer<ArrayBuffer>} message */
  sendRaw(message) {
    this.#socket.send(message);
    return this;
  }

  /**
   * @param {number} stream
   * @param {number} type
   * @param {number} flags
   * @param {Uint8Array[]} parts
   */
  send(stream, type, flags = 0, ...parts) {
    return this.sendRaw(Buffer.concat([unsigned(stream), unsigned(type << 10 | flags, 2), ...parts]));
  }

  /**
   * @param {Record<string, unknown>} claims
   * @param {{type?: string, jwt?: string}} options
   */
  setUp(claims, { type = this.#type, jwt = token(claims) } = {}) {
    this.#type = type;
    const mime = [unsigned(type.length, 1), Buffer.from(type)];
    return this.send(0, Type.SETUP, Flag.METADATA, unsigned(0x10000), unsigned(20_000), unsigned(3_600_000), ...mime, ...mime,
      ...this.#metadata({ token: `Bearer ${jwt}` }));
  }

  /** @param {object} fields */
  request(fields = {}, { stream = 1, credit = 2 ** 31 - 1, path = '/sync/stream' } = {}) {
    return this.send(stream, Type.REQUEST_STREAM, Flag.METADATA, unsigned(credit), ...this.#metadata({ path }),
      this.#encode({ raw_data: true, ...fields }));
  }

  /** @returns {Promise<Frame>} */
  async frame() {
    const timer = setTimeout(() => this.close(), PATIENCE_SECONDS * 1000);
    const { value } = await this.#messages.next().finally(() => clearTimeout(timer));
    if (!value) throw new Error('the socket closed, or stayed silent, before the next frame');
    const bytes = Buffer.from(value[0].data);
    return { stream: bytes.readUInt32BE(), type: bytes[4] >> 2, flags: bytes.readUInt16BE(4) & 0x3ff, body: bytes.subarray(6) };
  }

  /**
   * Throws an ERROR frame's stream, code and text.
   * @returns {Promise<Line>}
   */
  async line() {
    const { stream, type, flags, body } = await this.frame();
    if (type === Type.ERROR) throw new Error(`${stream} 0x${body.readUInt32BE().toString(16)} ${body.subarray(4)}`);
    if (type !== Type.PAYLOAD || flags !== Flag.NEXT) throw new Error(`frame ${type}, with flags 0x${flags.toString(16)}`);
    return BSON.deserialize(body);
  }

  close() {
    this.#socket.close();
  }

  /** @param {object} value */
  #encode(value) {
    return this.#type === 'application/bson' ? BSON.serialize(value) : Buffer.from(JSON.stringify(value));
  }

  /** @param {object} value */
  #metadata(value) {
    const bytes = this.#encode(value);
    return [unsigned(bytes.length, 3), bytes];
  }
}
