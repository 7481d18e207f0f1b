// Waiting for a condition, with a deadline that only a hang should reach.
import { setTimeout as sleep } from 'node:timers/promises';

export const PATIENCE_SECONDS = Number(process.env.SAKIA_TEST_PATIENCE ?? 120);

/**
 * Polls until `check` returns something truthy, and returns that. An error that it throws ends the wait.
 * @template T
 * @param {string | (() => string)} what Completes "waiting for".
 * @param {() => T | Promise<T>} check
 * @returns {Promise<NonNullable<Exclude<T, false>>>}
 */
export async function eventually(what, check, seconds = PATIENCE_SECONDS) {
  const start = performance.now();
  for (;;) {
    const value = await check();
    if (value) return /** @type {NonNullable<Exclude<T, false>>} */ (value);
    const waited = performance.now() - start;
    if (waited > seconds * 1000) {
      throw new Error(`gave up after ${seconds} s of waiting for ${typeof what === 'string' ? what : what()}`);
    }
    // Backs off to 1% of the wait so far, so that polling does not slow a server that is being timed.
    await sleep(Math.max(20, waited / 100));
  }
}
