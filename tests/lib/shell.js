// Programs that tests drive: the scripts for throwaway servers, and databases' command-line clients.
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import readline from 'node:readline';
import { promisify } from 'node:util';

const END = 'end-of-output';

/** A server that one of scripts/ has started in a folder of its own. */
export class Throwaway {
  /** What `up` printed. */
  address = '';

  /**
   * @param {string} script
   * @param {string} parent
   * @param {string[]} args
   */
  static async start(script, parent, args) {
    const server = new Throwaway(script, fs.mkdtempSync(path.join(parent, `sakia-${script}.`)));
    server.address = await server.run('up', ...args).catch(async (error) => {
      await server.run('down');
      throw error;
    });
    return server;
  }

  /**
   * @private
   * @param {string} script
   * @param {string} folder
   */
  constructor(script, folder) {
    this.script = path.join(import.meta.dirname, '../../scripts', script);
    this.folder = folder;
  }

  /**
   * @param {string} action
   * @param {string[]} args
   */
  async run(action, ...args) {
    return (await promisify(execFile)(this.script, [action, this.folder, ...args])).stdout.trim();
  }
}

/** One connection. Statements commit one by one unless they say otherwise, and the first error ends it. */
export class SqlShell {
  #client;
  #lines;
  #closed;
  #errors = '';

  /**
   * @param {string[]} command
   * @param {Record<string, string>} variables
   * @param {(text: string) => string} echo Ends a script, and prints `text`.
   */
  constructor([program, ...args], variables, echo) {
    this.ending = echo(END);
    this.#client = spawn(program, args, { env: { ...process.env, ...variables } });
    this.#closed = once(this.#client, 'close');
    this.#client.stdin.on('error', () => {}); // `sql` reports why it has gone.
    this.#client.stderr.on('data', (text) => (this.#errors += text));
    this.#lines = readline.createInterface({ input: this.#client.stdout })[Symbol.asyncIterator]();
  }

  /**
   * Runs a script and returns the lines that it prints. One call at a time.
   * @param {string} script
   */
  async sql(script) {
    this.#client.stdin.write(`${script}\n${this.ending}\n`);
    /** @type {string[]} */
    const output = [];
    for (let line; !(line = await this.#lines.next()).done; output.push(line.value)) {
      if (line.value === END) return output;
    }
    await this.#closed;
    throw new Error(`${this.#client.spawnfile} failed: ${this.#errors}`);
  }

  async [Symbol.asyncDispose]() {
    this.#client.stdin.end();
    await this.#closed;
  }
}
