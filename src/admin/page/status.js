// The status page. All that comes from the server goes into the page as text, never as markup.

/**
 * @typedef {{table: string, rows: number, fraction_done: number, seconds_left?: number}} Copy
 * @typedef {{id: number, serving: boolean, deploying: boolean, slot_name: string, position?: string, tables: number,
 *   tables_copied: number, copy?: Copy, retained_bytes?: number, spare_bytes?: number}} Stream
 * @typedef {{level: string, message: string, ts?: string}} Problem
 * @typedef {Record<'at' | 'lag_seconds' | 'rows_replicated' | 'operations_synced' | 'clients' | 'backlog', number[]>} Series
 * @typedef {{version: string, source: string, storage: string, state: string, clients: number, streams: Stream[],
 *   backlog: {due: number, queued: number, more: boolean}, problems: Problem[], history: Series}} Status
 * @typedef {{buckets: {name: string, rows: number, ops: number}[], complete: boolean}} Ranking
 */

const REFRESH_MS = 2000;
const TOKEN_KEY = 'sakia-token';

const find = (/** @type {string} */ selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
const valueOf = (/** @type {string} */ selector) => /** @type {HTMLInputElement} */ (find(selector)).value.trim();

/**
 * @param {string} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

/**
 * Leaves what has not changed in place, so that text in it can be selected.
 * @param {string} selector
 * @param {HTMLElement[]} children
 */
function show(selector, children) {
  const parent = find(selector);
  const same = children.length === parent.children.length && children.every((child, i) => child.isEqualNode(parent.children[i]));
  if (!same) parent.replaceChildren(...children);
}

const count = (/** @type {number} */ value) => value.toLocaleString('en', { maximumFractionDigits: value < 10 ? 1 : 0 });

/** @param {number} bytes */
function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${count(bytes / 1024 ** power)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

/** @param {number} seconds */
function duration(seconds) {
  if (seconds < 120) return `${Math.round(seconds)} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${count(seconds / 3600)} h`;
}

class Refusal extends Error {}

/**
 * @param {string} route
 * @param {object} [body]
 */
async function ask(route, body) {
  const response = await fetch(`api/sakia/v1/${route}`, {
    method: body ? 'POST' : 'GET',
    headers: { authorization: `Bearer ${sessionStorage.getItem(TOKEN_KEY)}`, 'content-type': 'application/json' },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(35_000),
  });
  const { data, error } = await response.json();
  if (error) throw new (response.status === 401 ? Refusal : Error)(error.description);
  return data;
}

/**
 * @param {number[]} times
 * @param {number[]} values
 */
function chart(times, values) {
  const SVG = 'http://www.w3.org/2000/svg';
  const span = Math.max(1, times[times.length - 1] - times[0]);
  const top = Math.max(1, ...values);
  const points = values.map((value, i) => `${100 * (times[i] - times[0]) / span},${100 - 100 * value / top}`).join(' ');
  const svg = document.createElementNS(SVG, 'svg');
  svg.setAttribute('viewBox', '0 0 100 100');
  svg.setAttribute('preserveAspectRatio', 'none');
  svg.setAttribute('aria-hidden', 'true');
  for (const [shape, outline] of [['polygon', `0,100 ${points} 100,100`], ['polyline', points]]) {
    svg.appendChild(document.createElementNS(SVG, shape)).setAttribute('points', outline);
  }
  return svg;
}

/** @param {Status} status */
function plots({ history, clients, backlog }) {
  const { at } = history;
  const rate = (/** @type {number[]} */ totals) =>
    totals.map((total, i) => (i === 0 ? 0 : 1000 * (total - totals[i - 1]) / Math.max(1, at[i] - at[i - 1])));
  /** @type {[string, number[], (value: number) => string, string, number?][]} */
  const all = [
    ['Lag', history.lag_seconds, duration, 'behind the source'],
    ['Rows replicated', rate(history.rows_replicated), count, 'a second'],
    ['Ops sent', rate(history.operations_synced), count, 'a second'],
    ['Clients', history.clients, count, 'connected', clients],
    ['Compaction backlog', history.backlog, count, `due, of ${count(backlog.queued)}${backlog.more ? '+' : ''} buckets`],
  ];
  return all.map(([title, values, format, unit, now = values.at(-1) ?? 0]) => element('div', 'card',
    element('h2', 'quiet', title),
    element('div', 'figure', format(now), element('span', 'quiet', unit)),
    chart(at, values),
    element('div', 'axis quiet',
      element('span', '', `last ${duration(((at.at(-1) ?? 0) - (at[0] ?? 0)) / 1000)}`),
      element('span', '', `peak ${format(Math.max(0, ...values))}`))));
}

/** @param {Stream} stream */
function streamRow({ id, serving, deploying, slot_name, position, tables, tables_copied, copy, retained_bytes, spare_bytes }) {
  const copied = element('td', '', `${tables_copied} of ${tables}`);
  if (copy) {
    const left = copy.seconds_left === undefined ? '' : `, about ${duration(copy.seconds_left)} left`;
    copied.prepend(Object.assign(document.createElement('progress'), { value: copy.fraction_done }));
    copied.append(element('div', 'quiet', `${copy.table}: ${count(copy.rows)} rows so far${left}`));
  }
  const spare = spare_bytes === undefined ? '' : ` (${size(spare_bytes)} to spare)`;
  return element('tr', '',
    element('td', '', String(id)),
    element('td', '', [serving && 'serving', deploying && 'deploying'].filter(Boolean).join(', ') || 'retiring'),
    copied,
    element('td', 'code', position ?? ''),
    element('td', 'number', retained_bytes === undefined ? '' : size(retained_bytes) + spare),
    element('td', 'code', slot_name));
}

/** @param {Problem} problem */
const problemItem = ({ level, message, ts }) => element('li', level,
  element('strong', '', level === 'fatal' ? 'Error' : 'Warning'), message,
  element('time', '', ts ? `since ${new Date(ts).toLocaleString()}` : ''));

/** @param {string} state */
const showState = (state) => Object.assign(find('#state'), { className: state, textContent: state, hidden: false });

async function refreshStatus() {
  /** @type {Status} */
  const status = await ask('status');
  showState(status.state);
  find('#about').textContent = `${status.source} · stored in ${status.storage} · version ${status.version}`;
  show('#problems', status.problems.map(problemItem));
  show('#plots', plots(status));
  show('#streams', status.streams.map(streamRow));
  find('main').hidden = false;
}

async function refreshBuckets() {
  /** @type {Ranking} */
  const { buckets, complete } = await ask('buckets');
  find('#partial').hidden = complete;
  show('#buckets', buckets.map(({ name, rows, ops }) =>
    element('tr', '', element('td', 'code', name), element('td', 'number', count(rows)), element('td', 'number', count(ops)))));
}

function askForToken(reason = '') {
  sessionStorage.removeItem(TOKEN_KEY);
  find('main').hidden = find('#state').hidden = true;
  find('#login').hidden = false;
  find('#refusal').textContent = reason;
}

/**
 * Repeats until the token is refused.
 * @param {() => Promise<void>} refresh
 * @param {(error: unknown) => void} onFailure
 */
async function follow(refresh, onFailure) {
  try {
    await refresh();
  } catch (error) {
    if (error instanceof Refusal) return askForToken('That is not one of api.tokens.');
    onFailure(error);
  }
  if (sessionStorage.getItem(TOKEN_KEY)) setTimeout(() => follow(refresh, onFailure), REFRESH_MS);
}

/** @param {string | null} token */
function signIn(token) {
  if (!token) return askForToken();
  sessionStorage.setItem(TOKEN_KEY, token);
  find('#login').hidden = true;
  follow(refreshStatus, () => showState('unreachable'));
  follow(refreshBuckets, () => {}); // The status says why.
}

/**
 * @param {string} selector
 * @param {string} what
 */
function jsonIn(selector, what) {
  try {
    return JSON.parse(valueOf(selector) || 'null');
  } catch {
    throw new Error(`The ${what} are not valid JSON.`);
  }
}

async function explain() {
  const { lines } = await ask('explain', {
    claims: { ...jsonIn('#claims', 'claims'), sub: valueOf('#user') },
    parameters: jsonIn('#parameters', 'parameters'),
    streams: { subscriptions: jsonIn('#subscriptions', 'subscriptions') },
  });
  return lines.join('\n');
}

find('#login').addEventListener('submit', (event) => {
  event.preventDefault();
  signIn(valueOf('#token'));
});
find('#explain').addEventListener('submit', async (event) => {
  event.preventDefault();
  find('#explanation').textContent = await explain().catch((/** @type {Error} */ error) => error.message);
});

// A link may carry the token in its fragment, which is never sent. It leaves the address bar at once.
const linked = new URLSearchParams(location.hash.slice(1)).get('token');
history.replaceState(null, '', location.pathname);
signIn(linked ?? sessionStorage.getItem(TOKEN_KEY));
