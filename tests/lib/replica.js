// What a client holds. It applies protocol lines as the SDKs do, and throws at any that a server must not send.
import assert from 'node:assert/strict';

/**
 * @typedef {{op_id: string, op: 'PUT' | 'REMOVE' | 'MOVE' | 'CLEAR', checksum: number,
 *   object_type?: string, object_id?: string, subkey?: string, data?: string}} Op
 * @typedef {{bucket: string, checksum: number, count: number, priority: number,
 *   subscriptions: ({default: number} | {sub: number})[]}} BucketDescription
 * @typedef {{name: string, is_default: boolean,
 *   errors: {subscription: 'default' | number, message: string}[]}} StreamDescription
 * @typedef {{last_op_id: string, write_checkpoint?: string}} Checkpoint
 *
 * @typedef {object} Line
 * @property {Checkpoint & {buckets: BucketDescription[], streams: StreamDescription[]}} [checkpoint]
 * @property {Checkpoint & {updated_buckets: BucketDescription[], removed_buckets: string[]}} [checkpoint_diff]
 * @property {{bucket: string, data: Op[]}} [data]
 * @property {{last_op_id: string, priority: number}} [partial_checkpoint_complete]
 * @property {{last_op_id: string}} [checkpoint_complete]
 * @property {number} [token_expires_in]
 */

class Bucket {
  after = 0n;
  checksum = 0;
  /** @type {Op[]} Received, but not shown until a completion covers them. */
  pending = [];
  /** @type {Map<string, Op>} */
  puts = new Map();

  showPending() {
    for (const op of this.pending.splice(0)) {
      const key = JSON.stringify([op.object_type, op.object_id, op.subkey]);
      if (op.op === 'PUT') this.puts.set(key, op);
      if (op.op === 'REMOVE') this.puts.delete(key);
      if (op.op === 'CLEAR') this.puts.clear();
    }
  }
}

export class Replica {
  /** How many checkpoints have been completed in full. */
  checkpoints = 0;
  /** How many have been announced in full, and not as a diff. */
  wholeCheckpoints = 0;
  writeCheckpoint = 0n;
  opsReceived = 0;
  putsReceived = 0;
  #keepRows;
  /** @type {Checkpoint | undefined} */
  #checkpoint;
  /** @type {Map<string, {description: BucketDescription, bucket: Bucket}>} */
  #announced = new Map();
  /** @type {Map<string, Bucket>} */
  #shown = new Map();
  /** @type {string[] | undefined} */
  #rows;

  constructor(keepRows = true) {
    this.#keepRows = keepRows;
  }

  /** The `buckets` of the next request. */
  get positions() {
    return [...this.#announced].map(([name, { bucket }]) => ({ name, after: String(bucket.after) }));
  }

  /** The rows shown, as sorted `table id json` lines. Two versions of one row both appear. */
  get rows() {
    return (this.#rows ??= [...new Set(this.#puts().map((op) => `${op.object_type} ${op.object_id} ${op.data}`))].sort());
  }

  /**
   * The rows shown of one table, unordered, and once for each bucket and source row that holds them.
   * @param {string} name
   * @returns {Record<string, any>[]}
   */
  table(name) {
    return this.#puts().filter((op) => op.object_type === name).map((op) => JSON.parse(op.data ?? '')).toArray();
  }

  /** @param {Line} line */
  apply(line) {
    assert.equal(Object.keys(line).length, 1, 'a line has one key');
    if (line.checkpoint) {
      this.wholeCheckpoints++;
      const listed = new Set(line.checkpoint.buckets.map(({ bucket }) => bucket));
      assert.equal(listed.size, line.checkpoint.buckets.length, 'a bucket is listed twice');
      const unlisted = [...this.#announced.keys()].filter((name) => !listed.has(name));
      this.#announce(line.checkpoint, line.checkpoint.buckets, unlisted);
    } else if (line.checkpoint_diff) {
      const diff = line.checkpoint_diff;
      assert(this.#checkpoint, 'a diff came before any checkpoint');
      assert(BigInt(diff.last_op_id) >= BigInt(this.#checkpoint.last_op_id), 'a diff went backwards');
      this.#announce(diff, diff.updated_buckets, diff.removed_buckets);
    } else if (line.data) {
      this.#receive(line.data.bucket, line.data.data);
    } else if (line.partial_checkpoint_complete) {
      this.#show(line.partial_checkpoint_complete.last_op_id, line.partial_checkpoint_complete.priority);
    } else if (line.checkpoint_complete) {
      this.#shown.clear();
      this.#show(line.checkpoint_complete.last_op_id, Infinity);
      this.writeCheckpoint = BigInt(this.#checkpoint?.write_checkpoint ?? 0);
      this.checkpoints++;
    }
  }

  #puts() {
    return this.#shown.values().flatMap((bucket) => bucket.puts.values());
  }

  /**
   * @param {Checkpoint} checkpoint
   * @param {BucketDescription[]} updated
   * @param {string[]} removed
   */
  #announce(checkpoint, updated, removed) {
    this.#checkpoint = checkpoint;
    for (const description of updated) {
      const bucket = this.#announced.get(description.bucket)?.bucket ?? new Bucket();
      this.#announced.set(description.bucket, { description, bucket });
    }
    for (const name of removed) this.#announced.delete(name);
  }

  /**
   * @param {string} name
   * @param {Op[]} ops
   */
  #receive(name, ops) {
    const bucket = this.#announced.get(name)?.bucket;
    assert(bucket && this.#checkpoint, `data for ${name}, which is not in the checkpoint`);
    for (const op of ops) {
      const id = BigInt(op.op_id);
      if (id <= bucket.after) assert.fail(`${name}: op ${id} follows ${bucket.after}`);
      bucket.after = id;
      bucket.checksum = ((op.op === 'CLEAR' ? 0 : bucket.checksum) + op.checksum) | 0;
      if (op.op === 'PUT') this.putsReceived++;
      if (this.#keepRows) bucket.pending.push(op);
    }
    this.opsReceived += ops.length;
    assert(bucket.after <= BigInt(this.#checkpoint.last_op_id), `${name}: op ${bucket.after} is past the checkpoint`);
  }

  /**
   * Verifies and shows the buckets of this priority and the more urgent ones.
   * @param {string} lastOpId
   * @param {number} priority
   */
  #show(lastOpId, priority) {
    assert.equal(lastOpId, this.#checkpoint?.last_op_id, 'the completion is not for the checkpoint announced');
    for (const [name, { description, bucket }] of this.#announced) {
      if (description.priority > priority) continue;
      if (bucket.checksum !== (description.checksum | 0)) assert.fail(`${name}: checksum mismatch at ${lastOpId}`);
      bucket.after = BigInt(lastOpId);
      bucket.showPending();
      this.#shown.set(name, bucket);
    }
    this.#rows = undefined;
  }
}
