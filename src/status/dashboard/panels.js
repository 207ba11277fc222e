/* Draws the registries and the recent changes. */

'use strict';

const FIRST_CHANGES = 10;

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

/** @param {Announcement} announcement */
function announcementFact({path, key, check}) {
    return fact('Announced', el('span', 'mono', path), ' ',
        !key && badge('warn', 'not registered'),
        check && check.state !== 'passing' && el('div', 'why warn', check.cause
            ? `Its check fails: ${check.cause}.`
            : 'It has not been checked yet.'));
}

/** @param {Registry} registry */
function announceFacts({session, announcements = [], elections = {}}) {
    return session ? [
        ...fact('Session', badge(STATES[session.state], session.state)),
        ...announcements.flatMap(announcementFact),
        ...Object.entries(elections)
            .flatMap(([name, election]) => electionFact(name, election)),
    ] : [];
}

/** @param {string} name @param {Registry} registry */
function registryCard(name, registry) {
    const {size, used, full} = registry.zone;
    const contact = registry.last_contact_ms;

    return el('section', {class: 'card', 'data-key': name},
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

/** @param {Status} status Those that need a look come first. */
function registryCards(status) {
    return Object.entries(status.registries)
        .sort((a, b) => Number(unwell(b[1])) - Number(unwell(a[1])))
        .map(([name, registry]) => registryCard(name, registry));
}

/** @param {Registry} registry */
function unwell({state, zone, session, announcements = []}) {
    return state !== 'connected' || zone.full ||
        Boolean(session && session.state !== 'connected') ||
        announcements.some(announcement => !announcement.key);
}

/** @param {Change} change */
function changed(change) {
    return change.upstream || change.stream_upstream || '';
}

/** @param {string} text The log escapes quotes and backslashes. */
function unescaped(text) {
    return text.replace(/\\x22|\\x5c/gi, code => code[2] === '2' ? '"' : '\\');
}

/** @param {Change} change */
function changeItem(change) {
    const [, what, key, line = ''] =
        /^([^]*?), key: "([^"]*)"(, line: \d+)?$/.exec(change.text) ||
        ['', change.text, ''];

    return el('li', {'data-key': `${change.time_ms} ${change.text}`},
        el('div', 'detail', `${clock(change.time_ms)} · ${changed(change)}`),
        unescaped(what.replace(/^member /, '')),
        key && el('div', 'mono muted', unescaped(key) + line));
}

/** @param {Status} status */
function changeItems(status) {
    const tests = terms().map(term => finder((addressIn(term) || {}).text ||
        term));
    const all = Object.values(status.registries)
        .flatMap(registry => registry.changes)
        .filter(change => picked(changed(change)) && tests.every(test =>
            test(unescaped(`${changed(change)} ${change.text}`).toLowerCase())))
        .sort((a, b) => b.time_ms - a.time_ms);
    const shown = place.view === 'changes' ? all : all.slice(0, FIRST_CHANGES);

    return [
        ...shown.map(changeItem),
        !all.length && el('li', 'muted', 'None.'),
        shown.length < all.length && el('li', {'data-key': 'all'},
            link({...place, view: 'changes'}, '',
                `Show all ${all.length} changes`)),
    ];
}
