// Compares rows, given as `table id json` lines, as a client's SQLite would see them.
import assert from 'node:assert/strict';

/**
 * What a client cannot tell apart compares equal: column order, escapes, number spelling, null or absent.
 * JSON.parse would round large integers, and lose the difference between 1 and 1.0.
 * @param {string} line
 */
function canonical(line) {
  const start = line.indexOf(' {"');
  if (start < 0) return line;
  const pairs = [...line.slice(start).matchAll(/("(?:[^"\\]|\\.)*"):\s*("(?:[^"\\]|\\.)*"|[^,}]+)/g)];
  const columns = pairs.filter(([, , value]) => value !== 'null').map(([, key, value]) => {
    if (value.startsWith('"')) return [JSON.parse(key), 'text', JSON.parse(value)];
    return [JSON.parse(key), /^-?\d+$/.test(value) ? value : `real ${Number(value)}`];
  });
  return line.slice(0, start) + JSON.stringify(columns.sort());
}

/**
 * Requires the same set of rows, and names some that differ.
 * @param {string[]} actual
 * @param {string[]} expected
 */
export function assertRows(actual, expected, context = 'the rows differ') {
  const [have, want] = [actual, expected].map((lines) => new Map(lines.map((line) => [canonical(line), line])));
  const missing = [...want].filter(([key]) => !have.has(key)).map(([, line]) => `missing: ${line}`);
  const extra = [...have].filter(([key]) => !want.has(key)).map(([, line]) => `extra:   ${line}`);
  if (missing.length + extra.length === 0) return;
  const examples = [...missing.slice(0, 8), ...extra.slice(0, 8)].map((line) => line.slice(0, 1000));
  assert.fail([`${context}: ${missing.length} missing, ${extra.length} extra`, ...examples].join('\n'));
}
