/* Draws an upstream's table of members, static servers and exclusions. */

'use strict';

const FIRST_ROWS = 25;
const MORE_ROWS = 200;

const COLUMNS = {
    weight: 'Weight',
    rate: 'Per second',
    requests: 'Requests',
    failures: 'Failures',
    errors: '5xx',
    latency: 'Latency',
};

/** @type {Verdict} */
const GONE = {tone: 'idle', label: 'gone', words: ''};

/** @param {Row} row @param {number} topRate */
function trafficCells({entry, rate, erring}, topRate) {
    const {weight, requests, failures, responses, latency_ms: latency} = entry;

    /** @type {(n: number | undefined) => Child[]} */
    const plain = n => n === undefined ? [] : [numbers.format(n)];

    /** @type {(n: number | undefined) => Child[]} */
    const errors = n => n && erring
        ? [el('span', 'failing', ...plain(n))]
        : plain(n);

    /** @type {Record<string, Child[]>} */
    const values = {
        weight: plain(weight),
        rate: rate === undefined ? [] : [bar(rate, topRate), rounded(rate)],
        requests: plain(requests),
        failures: errors(failures),
        errors: errors(responses && responses['5xx']),
        latency: typeof latency === 'number' ? [`${rounded(latency)} ms`] : [],
    };

    return Object.entries(COLUMNS).map(([name, label]) => values[name].length
        ? el('td', {class: `number ${name}`, 'data-label': label},
            ...values[name])
        : el('td', `number ${name} none muted`, '–'));
}

/** @param {Row} row @param {string[]} rules @param {number} topRate */
function entryRow(row, rules, topRate) {
    const {entry, verdict: {tone, label, words}} = row;
    const extra = details(entry);
    const ips = entry.resolved || entry.static_down;
    const span = entry.reason ? String(Object.keys(COLUMNS).length + 1) : '';

    return el('tr',
        {class: row.verdict === GONE ? 'gone' : tone, 'data-key': row.id},
        el('td', '', badge(tone, label)),
        el('td', 'address',
            el('div', 'mono', entry.address
                ? link({q: entry.address}, 'plain', entry.address)
                : '–'),
            ips && el('div', 'detail', ips.join(' '))),
        el('td', {class: 'key', colspan: span},
            el('div', 'mono muted',
                entry.server ? `static server ${entry.server}` : entry.key),
            extra && el('div', 'detail', extra),
            rules.length > 0 && el('div', 'detail', `Rule: ${some(rules)}`),
            words && el('div', 'why', `${words} `,
                entry.reason && el('span', 'mono muted', entry.reason))),
        ...entry.reason ? [] : trafficCells(row, topRate));
}

/** @param {Upstream} upstream @param {Row[]} shown By their addresses. */
function rulesOf(upstream, shown) {
    /** @type {Map<string | null, string[]>} */
    const rules = new Map(shown.map(row => [row.entry.address, []]));

    for (const {picks, text} of upstream.rules) {
        picks.forEach(address => (rules.get(address) || []).push(text));
    }

    return rules;
}

/** @param {Upstream} upstream @param {Row[]} rows */
function entryTable(upstream, rows) {
    /** @type {Map<string, Row> | undefined} */
    let all;

    const sorted = rows.slice()
        .sort((a, b) => URGENCY[a.verdict.tone] - URGENCY[b.verdict.tone]);
    const shown = arrange(upstream.id, sorted, FIRST_ROWS, old => {
        all = all || indexed(upstream.rows);

        return all.get(old.id) || {id: old.id, entry: old.entry, verdict: GONE};
    });

    const rules = rulesOf(upstream, shown);
    const topRate = upstream.rows
        .reduce((top, row) => Math.max(top, row.rate || 0), 0);

    const head = el('tr', '',
        el('th', 'state', 'State'),
        el('th', 'address', 'Address'),
        el('th', '', 'Key'),
        ...Object.entries(COLUMNS)
            .map(([name, label]) => el('th', `number ${name}`, label)));

    const body = shown.map(row => entryRow(row,
        !row.entry.server && !row.entry.reason &&
            rules.get(row.entry.address) || [], topRate));

    return [
        shown.length > 0 &&
            el('table', '', el('thead', '', head), el('tbody', '', ...body)),
        more(upstream.id, shown.length, rows.length, MORE_ROWS),
    ];
}
