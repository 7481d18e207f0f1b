// Reads the lines of a sync stream over HTTP, in whatever encoding and compression its headers name.
import zlib from 'node:zlib';
import { BSON } from 'mongodb';

/**
 * @import { IncomingMessage } from 'node:http'
 * @import { Readable } from 'node:stream'
 */

export const BSON_STREAM = 'application/vnd.powersync.bson-stream';

/**
 * The body, decompressed as it arrives.
 * @param {IncomingMessage} response
 * @returns {Readable}
 */
export function bodyOf(response) {
  const coding = response.headers['content-encoding'];
  if (!coding) return response;
  return response.pipe(coding === 'zstd' ? zlib.createZstdDecompress() : zlib.createGunzip());
}

/**
 * @param {IncomingMessage} response
 * @param {(parsers: (() => object)[]) => void} onLines Is given one for each line that a chunk completes.
 */
export function readLines(response, onLines) {
  const isBson = response.headers['content-type'] === BSON_STREAM;
  /** @type {Buffer[]} */
  let unfinished = [];
  bodyOf(response).on('data', (/** @type {Buffer} */ chunk) => {
    unfinished.push(chunk);
    if (!isBson && !chunk.includes('\n')) return;
    let rest = Buffer.concat(unfinished);
    const parsers = [];
    for (;;) {
      const size = isBson ? rest.length >= 4 && rest.readUInt32LE() : rest.indexOf('\n') + 1;
      if (!size || size > rest.length) break;
      const bytes = rest.subarray(0, size);
      parsers.push(() => (isBson ? BSON.deserialize(bytes) : JSON.parse(bytes.toString())));
      rest = rest.subarray(size);
    }
    unfinished = [rest];
    onLines(parsers);
  });
}
