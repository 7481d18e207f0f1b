// A strict sync client: a Replica behind an HTTP stream.
import { randomUUID } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import http from 'node:http';
import { json, text } from 'node:stream/consumers';
import { readLines } from './lines.js';
import { Replica } from './replica.js';
import { ADMIN_TOKEN, token } from './token.js';
import { PATIENCE_SECONDS, eventually } from './wait.js';

/**
 * @import { Line } from './replica.js'
 * @import { Server } from './server.js'
 */

/**
 * Sends one request, on a connection of its own, and returns when the headers have come.
 * @param {Server} server
 * @param {string} route Such as `POST /sync/stream`.
 * @param {{claims?: Record<string, unknown>, body?: string | object, headers?: http.OutgoingHttpHeaders}} options
 *   Without `claims` there is no token.
 * @returns {Promise<http.IncomingMessage>}
 */
export async function request(server, route, { claims, body, headers } = {}) {
  const [method, path] = route.split(' ');
  const outgoing = http.request(server.url + path, {
    method,
    agent: false,
    headers: {
      ...(claims && { authorization: `Bearer ${token(claims)}` }),
      ...(body !== undefined && { 'content-type': 'application/json' }),
      ...headers,
    },
  });
  outgoing.on('error', () => {}).end(typeof body === 'object' ? JSON.stringify(body) : body);
  const [response] = await once(outgoing, 'response', { signal: AbortSignal.timeout(PATIENCE_SECONDS * 1000) });
  return response.on('error', () => {}); // A cut connection shows as `complete` being false.
}

/**
 * The status of a reply, and the members of its body.
 * @param {Parameters<typeof request>} args
 * @returns {Promise<{status: number | undefined, data?: any, error?: {code: string, description: string}}>}
 */
export async function ask(...args) {
  const response = await request(...args);
  return { ...Object(await json(response)), status: response.statusCode };
}

/**
 * @param {Server} server
 * @param {string} route
 * @param {object} [body]
 */
export const askAdmin = (server, route, body) =>
  ask(server, route, { body, headers: { authorization: `Bearer ${ADMIN_TOKEN}` } });

/**
 * Returns the server once it syncs.
 * @param {Server} server
 */
export async function ready(server) {
  (await openStream(server, { sub: 'anyone' }, { streams: { include_defaults: false, subscriptions: [] } })).destroy();
  return server;
}

/**
 * Opens a sync stream, retrying while the server starts or has no active sync config.
 * @param {Server} server
 * @param {Record<string, unknown>} claims
 * @param {object} fields
 * @param {{seconds?: number, patient?: boolean, headers?: http.OutgoingHttpHeaders}} options
 *   If `patient`, it also retries while the server fails.
 */
export function openStream(server, claims, fields = {}, { seconds, patient, headers } = {}) {
  let refusal = '';
  return eventually(() => `a sync stream: ${refusal}`, async () => {
    server.process.assertRunning();
    const response = await request(server, 'POST /sync/stream', { claims, headers, body: { raw_data: true, ...fields } })
      .catch((error) => void (refusal = error.message));
    if (!response || response.statusCode === 200) return response;
    refusal = `HTTP ${response.statusCode} ${await text(response)}`;
    if (!refusal.includes('PSYNC_S2302') && !(patient && response.statusCode === 500)) throw new Error(refusal);
    return undefined;
  }, seconds);
}

/**
 * @typedef {object} ClientOptions
 * @property {Record<string, unknown>} [claims]
 * @property {Record<string, unknown>} [parameters]
 * @property {{stream: string, parameters?: object, override_priority?: number}[]} [subscriptions]
 * @property {boolean} [include_defaults]
 * @property {http.OutgoingHttpHeaders} [headers]
 * @property {boolean} [keepRows] False verifies checksums and counts ops, and no more.
 * @property {number} [seconds] How long any one wait may last.
 * @property {(line: Line, client: Client) => void} [onLine] Runs after each line. An error fails the client.
 */

export class Client extends Replica {
  id = randomUUID();
  /** @type {http.IncomingMessage | undefined} */
  response;
  /** @type {Error | undefined} The first wrong line. Reconnecting does not clear it. */
  violation;
  /** Whether the server has ended or cut the stream. */
  ended = false;
  /** Whether the server may fail a stream, as it does when its storage goes away. */
  expectsOutages = false;
  #events = new EventEmitter();

  /**
   * @param {Server} server
   * @param {ClientOptions} options
   */
  constructor(server, options = {}) {
    super(options.keepRows);
    this.server = server;
    this.options = options;
    this.claims = options.claims ?? { sub: 'user' };
    this.seconds = options.seconds ?? PATIENCE_SECONDS;
  }

  /** Connects, or reconnects from the positions reached so far. */
  async connect() {
    this.close();
    const { parameters, subscriptions = [], include_defaults = true } = this.options;
    const response = await openStream(this.server, this.claims, {
      client_id: this.id,
      buckets: this.positions,
      parameters,
      streams: {
        include_defaults,
        subscriptions: subscriptions.map((given) => ({ parameters: null, override_priority: null, ...given })),
      },
    }, { seconds: this.seconds, patient: this.expectsOutages, headers: this.options.headers });
    this.response = response;
    this.ended = false;

    readLines(response, (parsers) => {
      for (const parse of parsers) if (this.response === response) this.#onLine(parse);
      this.#events.emit('change');
    });
    response.on('close', () => {
      if (this.response === response) this.ended = true;
      this.#events.emit('change');
    });
    return this;
  }

  close() {
    this.response?.destroy();
    this.response = undefined;
  }

  /**
   * Waits for a condition on what has arrived. Throws on a wrong line, or if the stream ends first.
   * @param {() => unknown} condition
   */
  async until(condition) {
    const signal = AbortSignal.timeout(this.seconds * 1000);
    for (;;) {
      if (this.violation) throw this.violation;
      if (condition()) return;
      if (this.ended) throw new Error(`the stream ended before ${condition}`);
      if (signal.aborted) throw new Error(`gave up after ${this.seconds} s of waiting for ${condition}`);
      await once(this.#events, 'change', { signal }).catch(() => {});
    }
  }

  /**
   * Like `until`, but reconnects when the stream ends, as an SDK does.
   * @param {() => unknown} condition
   */
  async follow(condition) {
    await eventually(String(condition), async () => {
      await this.until(() => this.ended || condition());
      if (condition()) return true;
      await this.connect();
      return false;
    }, this.seconds);
  }

  /** Connects, and waits for a complete checkpoint. */
  async sync() {
    this.close();
    const before = this.checkpoints;
    await this.connect();
    await this.until(() => this.checkpoints > before);
    return this;
  }

  /** Waits, by a write checkpoint, until all that the source has committed so far is here. */
  async catchUp() {
    const response = await request(this.server, `GET /write-checkpoint2.json?client_id=${this.id}`,
      { claims: this.claims });
    const reply = await text(response);
    if (response.statusCode !== 200) throw new Error(`write checkpoint: HTTP ${response.statusCode} ${reply}`);
    const wanted = BigInt(JSON.parse(reply).data.write_checkpoint);
    await this.until(() => this.writeCheckpoint >= wanted);
  }

  /** @param {() => Line & {error?: object}} parse */
  #onLine(parse) {
    if (this.violation) return;
    try {
      const line = parse();
      if (line.error && this.expectsOutages) return;
      this.apply(line);
      this.options.onLine?.(line, this);
    } catch (error) {
      this.violation = /** @type {Error} */ (error);
    }
  }
}
