// JWTs for the key that every server under test is given.
import { createHmac, randomBytes } from 'node:crypto';

export const AUDIENCE = 'tests';
export const KEY = { kty: 'oct', alg: 'HS256', kid: 'tests', k: randomBytes(32).toString('base64url') };

export const ADMIN_TOKEN = randomBytes(16).toString('hex');

export const unixTime = () => Math.floor(Date.now() / 1000);

/**
 * A token that is valid for an hour, but for what the arguments replace. An undefined value leaves a field out.
 * @param {Record<string, unknown>} claims
 * @param {{header?: Record<string, unknown>, secret?: string, sign?: (message: Buffer) => Buffer}} options
 */
export function token(claims, { header = {}, secret = KEY.k, sign } = {}) {
  const now = unixTime();
  const signed = [{ alg: KEY.alg, kid: KEY.kid, ...header }, { aud: AUDIENCE, iat: now, exp: now + 3600, ...claims }]
    .map((part) => Buffer.from(JSON.stringify(part)).toString('base64url'))
    .join('.');
  const signature = sign?.(Buffer.from(signed)) ?? createHmac('sha256', Buffer.from(secret, 'base64url')).update(signed).digest();
  return `${signed}.${signature.toString('base64url')}`;
}
