/* Says in plain words who serves, and why the others do not. */

'use strict';

/** @type {Record<string, [Tone, string]>} */
const REASONS = {
    no_address: ['bad', 'Its record has no address that could be found.'],
    bad_address: ['bad', 'Its address is neither an IP address nor a name.'],
    no_port: ['bad', 'It has no port. Register one, or set default_port.'],
    bad_port: ['bad', 'Its port is not a number from 1 to 65535.'],
    port_zero: ['bad', 'It registered port 0, likely before it had a port.'],
    unspecified_address: ['bad',
        'It registered the wildcard it listens on, not its own address.'],
    multicast_address: ['bad', 'Its address is multicast or broadcast.'],
    bad_value: ['bad', 'Its record is malformed.'],
    too_large: ['bad', 'Its key or record is over the size limit.'],
    not_allowed: ['bad', 'Its address is outside what allow= permits.'],
    unresolvable: ['bad', 'Its host name does not resolve.'],
    stale: ['bad', 'No recent sign of life: its heartbeat is old, its ' +
        'session has ended, or the watch is disconnected.'],
    not_ephemeral: ['warn',
        'No lease or session backs it, and ephemeral_only is set.'],
    superseded: ['idle', 'Another entry with this address counts instead.'],
    no_match: ['idle', 'Its metadata does not satisfy match=.'],
    not_leader: ['idle', 'It is not the leader.'],
    check_failed: ['bad', 'It does not pass the health check.'],
    static_down: ['idle', 'A server line with down takes it out.'],
};

/**
 * A member state's tone, its place among the tiers, and what it means while
 * a better tier has somebody.
 *
 * @type {Record<string, [Tone, number, string]>}
 */
const MEMBER_STATES = {
    up: ['ok', 0, 'Waits while preferred members are usable.'],
    busy: ['warn', 1, 'Waits while members that are up are usable.'],
    backup: ['idle', 2, 'Waits while others are usable.'],
    draining: ['warn', Infinity, 'Draining: only sticky sessions reach it.'],
    down: ['bad', Infinity, 'Its record says that it is down.'],
};

/** @type {Record<string, Tone>} */
const STATES = {
    connecting: 'warn',
    connected: 'ok',
    suspended: 'warn',
    disconnected: 'bad',
    stopped: 'bad',
};

const numbers = new Intl.NumberFormat('en', {maximumFractionDigits: 2});

/** @param {number} n @param {string} one @param {string} [many] */
function count(n, one, many = `${one}s`) {
    return `${numbers.format(n)} ${n === 1 ? one : many}`;
}

/** @param {number} ms */
function ago(ms) {
    const seconds = Math.floor(ms / 1000);

    if (seconds < 120) {
        return seconds < 1 ? 'just now' : `${seconds} s ago`;
    }

    return seconds < 7200
        ? `${Math.floor(seconds / 60)} min ago`
        : `${Math.floor(seconds / 3600)} h ago`;
}

/** @param {number} ms */
function clock(ms) {
    const date = new Date(ms);

    return date.toDateString() === new Date().toDateString()
        ? date.toLocaleTimeString()
        : date.toLocaleString();
}

/** @param {Entry} entry */
function details(entry) {
    const pairs = Object.entries(entry.meta || {});

    return [
        ...entry.service ? [`service ${entry.service}`] : [],
        ...pairs.map(([name, value]) => `${name}=${value}`),
    ].join(' · ');
}

/** @param {Entry} entry An exclusion. @returns {[Tone, string]} */
function reasonOf({key, reason = '', cause}) {
    if (cause) {
        const [tone, words] = REASONS[reason];

        return [tone, `${words} Cause: ${cause}.`];
    }

    return reason === 'no_address' && key.endsWith('/leader')
        ? ['idle', 'It gives the leader by name, not by address.']
        : REASONS[reason];
}

/** @param {Entry} member @returns {number} The lower, the sooner it serves. */
function tier(member) {
    const place = MEMBER_STATES[member.state || 'up'][1];

    return place || -(member.preference || 0);
}

/** @param {Upstream} upstream The first tier of each service. */
function firstTiers(upstream) {
    /** @type {Map<string | undefined, number>} */
    const tiers = new Map();

    for (const member of upstream.members) {
        const best = tiers.get(member.service);

        if (best === undefined || tier(member) < best) {
            tiers.set(member.service, tier(member));
        }
    }

    return tiers;
}

/**
 * @param {Entry} entry
 * @param {Map<string | undefined, number>} tiers
 * @returns {[Tone, string]} And why it gets no traffic, or needs a look.
 */
function explain(entry, tiers) {
    if (entry.reason) {
        return reasonOf(entry);
    }

    const [tone, place, words] = MEMBER_STATES[entry.state || 'up'];

    if (entry.failing) {
        return ['bad', 'Requests to it are failing.'];
    }

    if (place === Infinity || tier(entry) !== tiers.get(entry.service)) {
        return [tone === 'ok' ? 'idle' : tone, words];
    }

    if (entry.static_down && !entry.held) {
        return ['ok', 'A server line with down takes out ' +
            `${entry.static_down.join(' and ')}.`];
    }

    return entry.held
        ? ['warn', 'No longer listed, but held for now.']
        : ['ok', ''];
}

/** @param {Upstream} upstream */
function routable(upstream) {
    return upstream.members.some(member => tier(member) < Infinity);
}

/** @param {Upstream} upstream The exclusions that nobody intended. */
function faults(upstream) {
    return upstream.excluded.filter(e => reasonOf(e)[0] === 'bad').length;
}

/** @param {Watch} watch @returns {[Tone, string][]} */
function watchTroubles(watch) {
    /** @type {[unknown, Tone, string][]} */
    const troubles = [
        [watch.state !== 'connected', STATES[watch.state],
            `The watch on ${watch.registry} is ${watch.state}, so changes ` +
            `do not arrive${watch.last_error ? `: ${watch.last_error}` : ''}.`],
        [watch.from_snapshot, 'warn',
            'These members come from the snapshot on disk.'],
        [watch.holding, 'warn',
            'Members are held, as their loss is doubted or the watch was ' +
            'just edited.'],
        [watch.unwritten, 'bad',
            `The zone has no room for ${count(watch.unwritten, 'entry',
                'entries')}. Raise zone_size.`],
    ];

    return troubles.filter(row => row[0]).map(row => [row[1], row[2]]);
}

/** @param {Upstream} upstream @returns {[Tone, string][]} */
function upstreamTroubles(upstream) {
    const troubles = upstream.watches.flatMap(watchTroubles);

    if (!routable(upstream)) {
        troubles.unshift(['bad', upstream.ready
            ? 'No member can take a request.'
            : 'No member is known: the first listing has not come.']);
    }

    return troubles;
}
