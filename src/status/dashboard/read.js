/* Reads the JSON status, and makes rows of it. */

'use strict';

const LATE_MS = 3000;
const TIMEOUT_MS = 15000;

const reading = {
    /** @type {Status | null} */
    status: null,
    /** @type {Upstream[]} */
    upstreams: [],
    /** When it came, by the clock and by performance.now(). */
    time: 0,
    tick: 0,
    /** Why there is no later one. */
    failure: '',
    paused: false,
};

/**
 * The limits are on silence, so a large reply on a slow line is not late.
 *
 * @param {string} address Empty for everything.
 * @param {() => void} [late]
 * @returns {Promise<Status>}
 */
async function fetchStatus(address, late = () => {}) {
    const abort = new AbortController();
    const decoder = new TextDecoder();

    /** @template T @param {Promise<T>} step */
    const awaited = step => {
        const timers = [setTimeout(late, LATE_MS),
            setTimeout(() => abort.abort(), TIMEOUT_MS)];

        return step.finally(() => timers.forEach(clearTimeout));
    };

    const reply = await awaited(fetch(
        urlOf({format: 'json', traffic: '1', address}),
        {signal: abort.signal, cache: 'no-store'}));

    if (!reply.ok || !reply.body) {
        throw new Error(`status ${reply.status}`);
    }

    const reader = reply.body.getReader();
    let text = '';

    for (;;) {
        const {done, value} = await awaited(reader.read());

        text += decoder.decode(value, {stream: !done});

        if (done) {
            return JSON.parse(text);
        }
    }
}

/** @param {unknown} error Of fetchStatus(). */
function causeOf(error) {
    const {name, message} = /** @type {Error} */ (error);

    return name === 'AbortError' ? 'no answer' : message;
}

/** @param {UpstreamStatus} upstream @returns {Row[]} */
function rowsOf({members, static: statics, excluded}) {
    /** @type {Map<string, number>} Two watches may have the same entry. */
    const seen = new Map();

    return members.concat(statics, excluded).map(entry => {
        const name = `${entry.address} ${entry.registry} ${entry.key}`;
        const n = seen.get(name) || 0;

        seen.set(name, n + 1);

        return {id: `${n} ${name}`, entry, verdict: explain(entry)};
    });
}

/** @param {Status} status @returns {Upstream[]} */
function upstreamsOf(status) {
    return Object.entries({
        http: status.upstreams,
        stream: status.stream_upstreams,
    }).flatMap(([context, all]) => Object.entries(all).map(([name, u]) =>
        ({...u, id: `${context}:${name}`, name, context, rows: rowsOf(u)})));
}

/** @template {{id: string}} T @param {T[]} items */
function indexed(items) {
    return new Map(items.map(item => [item.id, item]));
}

/** @param {Entry} entry */
function errorsOf({failures = 0, responses = {}}) {
    return failures + (responses['5xx'] || 0);
}

/** @param {Upstream} now @param {Upstream} before @param {number} seconds */
function measure(now, before, seconds) {
    const earlier = indexed(before.rows);

    for (const row of now.rows) {
        const old = earlier.get(row.id);
        const requests = old && old.entry.requests;

        if (old && requests !== undefined && row.entry.requests !== undefined) {
            row.rate = Math.max(row.entry.requests - requests, 0) / seconds;
            row.erring = errorsOf(row.entry) > errorsOf(old.entry);
        }
    }
}

/** @param {Status} status */
function accept(status) {
    const before = indexed(reading.upstreams);
    const upstreams = upstreamsOf(status);
    const tick = performance.now();

    for (const upstream of upstreams) {
        const old = before.get(upstream.id);

        if (old) {
            measure(upstream, old, (tick - reading.tick) / 1000);
        }
    }

    Object.assign(reading,
        {status, upstreams, tick, time: Date.now(), failure: ''});
}
