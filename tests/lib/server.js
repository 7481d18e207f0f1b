// One server under test, with its own folder, port and config files.
import { spawn } from 'node:child_process';
import { randomBytes, randomInt } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import os from 'node:os';
import path from 'node:path';
import { ADMIN_TOKEN, AUDIENCE, KEY } from './token.js';
import { PATIENCE_SECONDS, eventually } from './wait.js';

/** @import { Storage } from './storage.js' */

/** Any program that takes the service's commands and config file. */
export const PROGRAM = path.resolve(process.env.SAKIA_TEST_SERVER ?? path.join(import.meta.dirname, '../../build/sakia'));
/** @type {Set<number>} */
const triedPorts = new Set();

/** Below the kernel's for outgoing connections, and apart from other lanes', so that one stays free across a restart. */
const FIRST_PORT = 10_000 + 2000 * Number(process.env.SAKIA_TEST_LANE ?? 0);

export async function freePort() {
  for (;;) {
    const port = FIRST_PORT + randomInt(2000);
    if (triedPorts.has(port)) continue;
    triedPorts.add(port);
    const listener = net.createServer().listen(port, '127.0.0.1');
    if (await once(listener, 'listening').catch(() => false)) {
      await once(listener.close(), 'close');
      return port;
    }
  }
}

/** One run of a program. */
export class Process {
  stdout = '';
  /** Standard output and standard error together. */
  output = '';
  running = true;
  #child;
  /** @type {Promise<number | string>} */
  #status;

  /**
   * @param {string[]} command
   * @param {string} folder
   */
  constructor([program, ...args], folder) {
    this.#child = spawn(program, args, { cwd: folder, stdio: ['ignore', 'pipe', 'pipe'] });
    this.#child.stdout.setEncoding('utf8').on('data', (text) => {
      this.stdout += text;
      this.output += text;
    });
    this.#child.stderr.setEncoding('utf8').on('data', (text) => (this.output += text));
    this.#child.on('error', (error) => (this.output += error.message));
    const kill = () => this.#child.kill('SIGKILL');
    process.on('exit', kill);
    this.#status = new Promise((resolve) => this.#child.on('close', (code, signal) => {
      process.off('exit', kill);
      this.running = false;
      resolve(signal ?? code ?? 0);
    }));
  }

  /** Returns the exit code, or the signal that ended it. Kills a process that overstays. */
  async exit(seconds = PATIENCE_SECONDS) {
    const timer = setTimeout(() => this.#child.kill('SIGKILL'), seconds * 1000);
    return this.#status.finally(() => clearTimeout(timer));
  }

  /** @param {NodeJS.Signals} signal */
  signal(signal) {
    this.#child.kill(signal);
  }

  /** @param {NodeJS.Signals} signal */
  stop(signal = 'SIGTERM') {
    this.#child.kill(signal);
    return this.exit();
  }

  assertRunning() {
    if (!this.running) throw new Error(`the process has exited:\n${this.output.slice(-2000)}`);
  }

  /**
   * Waits until it has printed something that matches.
   * @param {RegExp} pattern
   */
  async printed(pattern) {
    await eventually(() => `${pattern} in:\n${this.output.slice(-2000)}`,
      () => pattern.test(this.output) || this.assertRunning());
  }

  /** CPU seconds so far, and resident memory now and at its peak, in MiB. */
  usage() {
    const stat = fs.readFileSync(`/proc/${this.#child.pid}/stat`, 'utf8').replace(/.*\) /, '').split(' ');
    const status = fs.readFileSync(`/proc/${this.#child.pid}/status`, 'utf8');
    const mib = (/** @type {string} */ field) => Number(status.match(`${field}:\\s+(\\d+)`)?.[1]) / 1024;
    return { cpu: (Number(stat[11]) + Number(stat[12])) / 100, rss: mib('VmRSS'), peak: mib('VmHWM') };
  }
}

export class Server {
  /** @type {Process[]} Every run so far, of any command. */
  processes = [];
  /** Whether `start` was called last, rather than `stop` or `kill`. */
  started = false;
  /** What comes before a command's own arguments. */
  command = [PROGRAM];
  /** @type {Process | undefined} */
  #process;

  /**
   * @param {URL} sourceUri
   * @param {Storage} storage
   */
  static async create(sourceUri, storage) {
    const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'sakia-server.'));
    return new Server(sourceUri, folder, await freePort(), storage);
  }

  /**
   * @private
   * @param {URL} sourceUri
   * @param {string} folder
   * @param {number} port
   * @param {Storage} storage
   */
  constructor(sourceUri, folder, port, storage) {
    this.folder = folder;
    this.storage = storage;
    this.url = `http://127.0.0.1:${port}`;
    this.configFile = path.join(folder, 'service.yaml');
    this.syncConfigFile = path.join(folder, 'sync-config.yaml');
    /** What `configure` writes. */
    this.config = {
      host: '127.0.0.1',
      port,
      telemetry: { disable_telemetry_sharing: true },
      replication: {
        connections: [/** @type {Record<string, unknown>} */ ({
          type: sourceUri.protocol.slice(0, -1),
          uri: sourceUri.href,
          ...sourceUri.protocol === 'postgresql:' && { sslmode: 'disable', slot_name_prefix: `test_${randomBytes(4).toString('hex')}_` },
        })],
      },
      storage: storage.config,
      sync_config: { path: 'sync-config.yaml' },
      client_auth: { audience: [AUDIENCE], jwks: { keys: [KEY] } },
      api: { tokens: [ADMIN_TOKEN] },
    };
  }

  /** The latest run of `start`. */
  get process() {
    if (!this.#process) throw new Error('the server was never started');
    return this.#process;
  }

  get log() {
    return this.processes.map(({ output }) => output).join('');
  }

  /**
   * Writes both config files.
   * @param {string} syncConfig
   * @param {Record<string, unknown>} overrides Top-level keys to replace; an undefined one is left out.
   */
  configure(syncConfig, overrides = {}) {
    fs.writeFileSync(this.syncConfigFile, syncConfig);
    fs.writeFileSync(this.configFile, JSON.stringify({ ...this.config, ...overrides }, null, 2));
    return this;
  }

  /** @param {string[]} args */
  spawn(...args) {
    const run = new Process([...this.command, ...args], this.folder);
    this.processes.push(run);
    return run;
  }

  /** Returns at once; clients wait until it serves. */
  start(runner = 'unified') {
    this.started = true;
    this.#process = this.spawn('start', '-c', this.configFile, '-r', runner);
    return this;
  }

  /** Starts it and requires that it exits with this code. Returns what it printed. */
  async refusal(/** @type {number} */ code) {
    const run = this.spawn('start', '-c', this.configFile);
    const status = await run.exit();
    if (status !== code) throw new Error(`the server ended with ${status}, not ${code}:\n${run.output.slice(-2000)}`);
    return run.output;
  }

  /** Asks it to stop, and requires a clean exit, which a sanitizer's report also prevents. */
  async stop() {
    this.started = false;
    const status = await this.process.stop();
    if (status !== 0) throw new Error(`the server ended with ${status}:\n${this.process.output.slice(-4000)}`);
  }

  async kill() {
    this.started = false;
    this.process.assertRunning();
    await this.process.stop('SIGKILL');
  }

  /**
   * Runs a command on this server's config, requires that it succeeds, and returns its standard output.
   * @param {string} command
   * @param {string[]} args
   */
  async run(command, args = [], seconds = PATIENCE_SECONDS) {
    const run = this.spawn(command, '-c', this.configFile, ...args);
    const status = await run.exit(seconds);
    if (status !== 0) throw new Error(`${command} ended with ${status}:\n${run.output.slice(-2000)}`);
    return run.stdout;
  }

  async [Symbol.asyncDispose]() {
    await Promise.all(this.processes.map((run) => run.stop('SIGKILL')));
    fs.rmSync(this.folder, { recursive: true });
  }
}
