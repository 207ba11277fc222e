/* Draws the part of the status that the filter lets through. */

'use strict';

const FIRST_ROWS = 25;
const MORE_ROWS = 200;
const FIRST_UPSTREAMS = 20;
const CHANGES = 10;

const view = {
    /** @type {Status | null} */
    status: null,
    /** @type {Upstream[]} */
    upstreams: [],
    /** @type {Map<string, number>} How many rows each list was opened to. */
    limits: new Map(),
    readAt: 0,
    paused: false,
};

const filter = /** @type {HTMLInputElement} */ (byId('filter'));


/* the filter */

function terms() {
    return filter.value.toLowerCase().split(/\s+/).filter(Boolean);
}

/** @param {Entry} entry @param {string[]} wanted */
function matches(entry, wanted) {
    if (!wanted.length) {
        return true;
    }

    const haystack = entry.haystack || [
        entry.key, entry.address, entry.resolved, entry.static_down,
        details(entry),
        entry.reason ? `excluded ${entry.reason}` : entry.state,
        entry.reason && reasonOf(entry)[1],
    ].join(' ').toLowerCase();

    entry.haystack = haystack;

    return wanted.every(term => haystack.includes(term));
}

/**
 * @param {Upstream} upstream
 * @param {string[]} wanted
 * @returns {Entry[] | null} Null if nothing about the upstream matches.
 */
function search(upstream, wanted) {
    const name = upstream.name.toLowerCase();
    const rest = wanted.filter(term => !name.includes(term));
    const entries = upstream.excluded.concat(upstream.members)
        .filter(entry => matches(entry, rest));

    return entries.length || !rest.length ? entries : null;
}


/* upstreams */

/** @param {string} id @param {number} shown @param {number} total */
function more(id, shown, total) {
    return shown < total && el('p', 'more',
        `${numbers.format(shown)} of ${numbers.format(total)} shown`,
        el('button', {'data-list': id, 'data-shown': String(shown)},
            'Show more'));
}

/** @param {Entry} member @param {number} topRate */
function trafficCells(member, topRate) {
    const {weight = 0, rate, requests = 0, failures = 0} = member;

    /** @type {(label: string, kind: string, ...value: Child[]) => Child} */
    const cell = (label, kind, ...value) =>
        el('td', {class: `number ${kind}`, 'data-label': label}, ...value);

    return [
        cell('weight', '', numbers.format(weight)),
        rate === undefined
            ? cell('per second', 'muted', '–')
            : cell('per second', '', bar(rate, topRate),
                numbers.format(Number(rate.toFixed(rate < 10 ? 1 : 0)))),
        cell('requests', '', numbers.format(requests)),
        cell('failures', failures ? 'failing' : 'muted',
            numbers.format(failures)),
    ];
}

/** @param {Entry} entry @param {[Tone, string]} why @param {number} topRate */
function entryRow(entry, [tone, words], topRate) {
    const extra = details(entry);
    const ips = entry.resolved || entry.static_down;

    return el('tr', tone,
        el('td', '', entry.state
            ? badge(MEMBER_STATES[entry.state][0], entry.state)
            : badge(tone, 'excluded')),
        el('td', 'address',
            el('div', 'mono', entry.address || '–'),
            ips && el('div', 'detail', ips.join(' '))),
        el('td', {class: 'key', colspan: entry.reason ? '5' : ''},
            el('div', 'mono muted', entry.key),
            extra && el('div', 'detail', extra),
            words && el('div', 'why', `${words} `,
                entry.reason && el('span', 'mono muted', entry.reason))),
        ...entry.reason ? [] : trafficCells(entry, topRate));
}

/** @param {Upstream} upstream @param {Entry[]} entries */
function entryTable(upstream, entries) {
    const tiers = firstTiers(upstream);
    const limit = view.limits.get(upstream.id) || FIRST_ROWS;
    const topRate = upstream.members
        .reduce((top, member) => Math.max(top, member.rate || 0), 0);

    /* what needs a look comes first, so that the limit never hides it */

    const order = {bad: 0, warn: 1, ok: 2, idle: 3};
    const rows = entries
        .map(entry => ({entry, why: explain(entry, tiers)}))
        .sort((a, b) => order[a.why[0]] - order[b.why[0]])
        .slice(0, limit)
        .map(row => entryRow(row.entry, row.why, topRate));

    const head = el('tr', '',
        el('th', 'state', 'State'),
        el('th', 'address', 'Address'),
        el('th', '', 'Key'),
        el('th', 'number weight', 'Weight'),
        el('th', 'number rate', 'Per second'),
        el('th', 'number requests', 'Requests'),
        el('th', 'number failures', 'Failures'));

    return [
        el('table', '', el('thead', '', head), el('tbody', '', ...rows)),
        more(upstream.id, rows.length, entries.length),
    ];
}

/** @param {Upstream} upstream */
function tally(upstream) {
    const badges = Object.entries(MEMBER_STATES).map(([state, [tone]]) => {
        const n = upstream.members.filter(m => m.state === state).length;

        return n > 0 && badge(tone, `${numbers.format(n)} ${state}`);
    });

    return badges.concat(upstream.excluded.length > 0 && badge(
        faults(upstream) ? 'bad' : 'idle',
        `${numbers.format(upstream.excluded.length)} excluded`));
}

/** @param {Upstream} upstream @param {Entry[]} entries */
function upstreamCard(upstream, entries) {
    const watches = upstream.watches.map(watch => el('div', 'watch muted',
        watch.registry, el('span', 'mono', watch.path)));

    return el('section', {class: 'card', 'data-upstream': upstream.id},
        el('div', 'title',
            el('h3', '', upstream.name),
            el('span', 'muted', upstream.context),
            ...tally(upstream)),
        ...watches,
        ...upstreamTroubles(upstream).map(trouble => notice(...trouble)),
        ...entries.length ? entryTable(upstream, entries) : []);
}

/** @param {string[]} wanted */
function upstreamCards(wanted) {
    const found = view.upstreams.flatMap(upstream => {
        const entries = search(upstream, wanted);
        const well = Number(routable(upstream)) +
            Number(!upstreamTroubles(upstream).length);

        return entries ? [{upstream, entries, well}] : [];
    });

    if (!found.length) {
        return [el('p', 'card empty', wanted.length
            ? `Nothing matches “${filter.value.trim()}”. A server that is ` +
                'neither a member nor excluded is not registered under any ' +
                'path that nginx watches.'
            : 'No upstream has a registry_watch.')];
    }

    const cards = found
        .sort((a, b) => a.well - b.well)
        .slice(0, view.limits.get('upstreams') || FIRST_UPSTREAMS)
        .map(({upstream, entries}) => upstreamCard(upstream, entries));

    return cards.concat(more('upstreams', cards.length, found.length) || []);
}


/* the rest of the page */

/** @param {string} term @param {Child[]} value */
function fact(term, ...value) {
    return [el('dt', '', term), el('dd', '', ...value)];
}

/** @param {string} name @param {Election} election */
function electionFact(name, {role, leader}) {
    return fact('Election', `${name} `,
        badge(role === 'active' ? 'ok' : 'idle', role),
        el('div', 'detail', leader
            ? `${leader.address || leader.key} leads, in term ${leader.term}`
            : 'no leader is known'));
}

/** @param {Registry} registry */
function announceFacts({session, announcements = [], elections = {}}) {
    return session ? [
        ...fact('Session', badge(STATES[session.state], session.state)),
        ...announcements.flatMap(({path, key}) => fact('Announced',
            el('span', 'mono', path), !key && ' ',
            !key && badge('warn', 'not registered'))),
        ...Object.entries(elections)
            .flatMap(([name, election]) => electionFact(name, election)),
    ] : [];
}

/** @param {string} name @param {Registry} registry */
function registryCard(name, registry) {
    const {size, used, full} = registry.zone;
    const contact = registry.last_contact_ms;

    return el('section', 'card',
        el('div', 'title',
            el('h3', '', name),
            el('span', 'muted', registry.type),
            badge(STATES[registry.state], registry.state)),
        el('dl', '',
            ...registry.server
                ? fact('Server', el('span', 'mono', registry.server))
                : [],
            ...registry.protocol
                ? fact('Protocol',
                    registry.protocol === 'grpc' ? 'gRPC' : 'JSON')
                : [],
            ...fact('Contact', contact === null ? 'none yet' : ago(contact)),
            ...fact('Reconnects', numbers.format(registry.reconnects)),
            ...fact('Zone', bar(used, size),
                ` ${Math.round(100 * used / size)}% of ` +
                `${numbers.format(size / 1024 / 1024)} MiB`),
            ...announceFacts(registry)),
        registry.session && registry.session.last_error &&
            notice('bad', `Session: ${registry.session.last_error}`),
        full && notice('bad', 'The zone is full.'),
        registry.last_error && notice(
            registry.state === 'connected' ? 'idle' : 'bad',
            `Last error: ${registry.last_error}`));
}

/** @param {Change & {where?: string}} change */
function changeItem(change) {
    const [, what, key] = /^(.*?), key: "(.*)"$/.exec(change.text) ||
        ['', change.text, ''];

    return el('li', '',
        el('div', 'detail', `${clock(change.time_ms)} · ${change.where}`),
        what.replace(/^member /, ''),
        key && el('div', 'mono muted', key));
}

/** @param {Status} status @param {string[]} wanted */
function changeItems(status, wanted) {
    const items = Object.values(status.registries)
        .flatMap(registry => registry.changes)
        .map(change => ({
            ...change,
            where: change.upstream || change.stream_upstream,
        }))
        .filter(change => wanted.every(term =>
            `${change.where} ${change.text}`.toLowerCase().includes(term)))
        .sort((a, b) => b.time_ms - a.time_ms)
        .slice(0, CHANGES)
        .map(changeItem);

    return items.length ? items : [el('li', 'muted', 'None.')];
}

/** @param {Status} status */
function verdict(status) {
    const apart = Object.values(status.registries)
        .filter(registry => registry.state !== 'connected').length;
    const empty = view.upstreams.filter(u => !routable(u)).length;
    const troubled = view.upstreams
        .filter(u => upstreamTroubles(u).length).length;
    const members = view.upstreams
        .reduce((sum, u) => sum + u.members.length, 0);

    if (empty) {
        return badge('bad', `${count(empty, 'upstream')} with nobody to serve`);
    }

    if (apart) {
        return badge('warn',
            `${count(apart, 'registry', 'registries')} out of contact`);
    }

    if (troubled) {
        return badge('warn', `${count(troubled, 'upstream')} to look at`);
    }

    return badge('ok', `${count(members, 'member')} in ` +
        count(view.upstreams.length, 'upstream'));
}

function render() {
    const status = view.status;
    const wanted = terms();
    const faulty = view.upstreams.reduce((sum, u) => sum + faults(u), 0);

    if (!status) {
        return;
    }

    patch(byId('verdict'), [verdict(status)].concat(faulty
        ? badge('bad', count(faulty, 'faulty entry', 'faulty entries'))
        : []));
    patch(byId('upstreams'), upstreamCards(wanted));
    patch(byId('registries'), Object.entries(status.registries)
        .map(([name, registry]) => registryCard(name, registry)));
    patch(byId('changes'), changeItems(status, wanted));
}
