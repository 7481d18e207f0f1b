// The object store that scripts/test has started, reached through curl.
import { execFile } from 'node:child_process';
import { hash, randomBytes } from 'node:crypto';
import { promisify } from 'node:util';

/** A `storage.object_storage` section with a new prefix. It takes even small chunks. */
export function objectStorage() {
  const [endpoint, access_key_id, secret_access_key] = process.env.SAKIA_TEST_S3?.split(' ') ?? [];
  if (!endpoint) throw new Error('SAKIA_TEST_S3 is not set. Use scripts/test, or see docs/development.md.');
  const prefix = randomBytes(5).toString('hex');
  return { type: 's3', bucket: 'sakia', endpoint, prefix, access_key_id, secret_access_key, inline_threshold_bytes: 0 };
}

/**
 * Every name under the section's prefix, ascending.
 * @param {ReturnType<typeof objectStorage>} section
 */
export async function listObjects({ endpoint, bucket, prefix, access_key_id, secret_access_key }) {
  /** @type {string[]} */
  const keys = [];
  for (let more = true; more;) {
    const after = keys.length > 0 ? `&start-after=${encodeURIComponent(keys[keys.length - 1])}` : '';
    const { stdout } = await promisify(execFile)('curl', [
      '--silent', '--fail', '--noproxy', '*', '--aws-sigv4', 'aws:amz:us-east-1:s3', '--user', `${access_key_id}:${secret_access_key}`,
      '--header', `x-amz-content-sha256: ${hash('sha256', '')}`, `${endpoint}/${bucket}/?list-type=2&prefix=${prefix}%2F${after}`]);
    keys.push(...stdout.matchAll(/<Key>(.*?)<\/Key>/g).map(([, key]) => key));
    more = stdout.includes('<IsTruncated>true');
  }
  return keys.map((key) => key.slice(`${prefix}/sakia/`.length));
}
