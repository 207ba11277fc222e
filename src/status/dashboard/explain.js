/* Puts nginx's verdicts into words.  It never works out who serves. */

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

/** @type {Record<string, [Tone, string]>} Why a server does not serve. */
const WHYS = {
    waiting: ['idle', 'Waits: others come first, or no request asks for it.'],
    failed: ['bad', 'Its requests failed, so max_fails holds it back.'],
    full: ['warn', 'It has max_conns connections.'],
    ejected: ['bad', ''],
    draining: ['warn', 'Draining: only sticky sessions reach it.'],
    down: ['warn', 'It is marked as down.'],
    rule: ['warn', 'The rules leave it no new requests.'],
};

/** @type {Record<string, string>} Those of a watch come from the watch. */
const TROUBLES = {
    no_members: 'It has no members.',
    taken_out: 'Its servers are down, draining, ruled out or not asked for.',
    full: 'Its servers are at max_conns.',
    failed: 'max_fails holds a server back.',
    failing: 'Requests to a server that serves are failing.',
    ejected: 'A server is ejected, or on trial.',
    backup: 'A backup serves, for want of anybody better.',
    fail_open: 'Members serve although they fail their check (fail_open).',
    empty_service: 'A service has nobody.',
};

/** @type {Record<string, Tone>} */
const HEALTHS = {ok: 'ok', degraded: 'warn', down: 'bad'};

/** @type {Record<string, Tone>} */
const STATES = {
    connecting: 'warn',
    connected: 'ok',
    suspended: 'warn',
    disconnected: 'bad',
    stopped: 'bad',
};

/** What needs a look comes first. */
const URGENCY = {bad: 0, warn: 1, ok: 2, idle: 3};

/** @param {Entry} entry */
function details(entry) {
    const pairs = Object.entries(entry.meta || {});

    return [
        ...entry.state && entry.state !== 'up' && entry.state !== entry.why
            ? [entry.state]
            : [],
        ...entry.service ? [`service ${entry.service}`] : [],
        ...pairs.map(([name, value]) => `${name}=${value}`),
    ].join(' · ');
}

/** @param {Entry} entry An exclusion. @returns {[Tone, string]} */
function reasonOf({key = '', reason = '', cause}) {
    const [tone, words] = REASONS[reason] || ['bad', ''];

    if (reason === 'no_address' && key.endsWith('/leader')) {
        return ['idle', 'It gives the leader by name, not by address.'];
    }

    return [tone, cause ? `${words} Cause: ${cause}.` : words];
}

/** @param {Ejection} ejection */
function ejectionWords({cause, seconds_left: left, times}) {
    return (left ? `Ejected for another ${left} s` : 'On trial') +
        `${times > 1 ? `, after ${times} ejections in a row` : ''}: ${cause}.`;
}

/** @param {Entry} server A member, or a static server. @returns {Remark[]} */
function remarks(server) {
    const {why, ejection, failed_in_workers: workers, static_down} = server;

    /** @type {(Remark | false | undefined)[]} */
    const all = [
        !!why && (why === 'waiting' && server.state === 'backup'
            ? ['idle', 'Waits while others can serve.']
            : WHYS[why] || ['warn', '']),
        !!ejection && ['warn', ejectionWords(ejection)],
        server.failing && ['bad', 'Requests to it are failing.'],
        !!workers && !why && ['warn',
            `max_fails holds it back in ${count(workers, 'worker')}.`],
        server.fail_open && ['warn', 'It fails the health check, and only ' +
            `fail_open keeps it. Cause: ${server.cause}.`],
        server.held && ['warn', 'No longer listed, but held for now.'],
        static_down && ['ok', 'A server line with down takes out ' +
            `${static_down.join(' and ')}.`],
    ];

    return all.flatMap(remark => remark ? [remark] : []);
}

/** @param {Entry} entry @returns {Verdict} */
function explain(entry) {
    if (entry.reason) {
        const [tone, words] = reasonOf(entry);

        return {tone, label: 'excluded', words};
    }

    const all = remarks(entry);
    const [tone = 'ok'] = all.map(remark => remark[0])
        .sort((a, b) => URGENCY[a] - URGENCY[b]);

    return {
        tone,
        label: entry.why || (entry.failing ? 'failing' : 'serving'),
        words: all.map(remark => remark[1]).join(' ').trim(),
    };
}

/** @param {Watch} watch @param {string} what @returns {Remark[]} */
function watchTroubles(watch, what) {
    const connected = watch.state === 'connected';

    /** @type {[unknown, Tone, string][]} */
    const troubles = [
        [!connected, STATES[watch.state],
            `The watch on ${watch.registry} is ${watch.state}, so changes ` +
            `of ${what} do not arrive` +
            `${watch.last_error ? `: ${watch.last_error}` : ''}.`],
        [connected && watch.incomplete === 'no_listing', 'warn',
            `${watch.registry} has not listed the ${what} yet.`],
        [watch.from_snapshot, 'warn',
            `The ${what} come from the snapshot on disk.`],
        [watch.holding, 'warn',
            `Some ${what} are held, as their loss is doubted or the watch ` +
            'was just edited.'],
        [watch.unwritten, 'bad',
            `The zone has no room for ${count(watch.unwritten, 'entry',
                'entries')}. Raise zone_size.`],
    ];

    return troubles.filter(row => row[0]).map(row => [row[1], row[2]]);
}

/** @param {Upstream} upstream @param {string} reason */
function troubleWords(upstream, reason) {
    const lost = upstream.watches.find(watch => watch.state !== 'connected');

    if (reason !== 'no_members' || !lost) {
        return TROUBLES[reason];
    }

    /* a path that was listed as empty is not empty through the outage */

    const blamed = lost.incomplete === 'no_listing' ||
        upstream.excluded.some(entry => entry.reason === 'stale');

    return `It has no members${blamed ? ' because' : ', and'} nginx cannot ` +
        `read the registry ${lost.registry}.`;
}

/** @param {Upstream} upstream @returns {Remark[]} */
function upstreamTroubles(upstream) {
    const {health, reasons, watches, rules_watch: rules} = upstream;
    const words = [
        health === 'down' && 'Nobody serves.',
        ...reasons.map(reason => troubleWords(upstream, reason)),
    ].filter(Boolean).join(' ');

    return [
        ...words ? [/** @type {Remark} */ ([HEALTHS[health], words])] : [],
        ...watches.flatMap(watch => watchTroubles(watch, 'members')),
        ...rules ? watchTroubles(rules, 'rules') : [],
    ];
}
