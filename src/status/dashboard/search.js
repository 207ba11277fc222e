/* Finds the upstreams and rows that the URL asks for. */

'use strict';

function terms() {
    return place.q.toLowerCase().split(/\s+/).filter(Boolean);
}

/**
 * A part of an address matches whole numbers: ".11" does not find ".110".
 *
 * @param {string} term
 * @returns {(text: string) => boolean}
 */
function finder(term) {
    if (!/[.:]\d+$|^\d+[.:]/.test(term)) {
        return text => text.includes(term);
    }

    const before = /^\d/.test(term) ? '(?:^|\\D)' : '\\b';
    const pattern = new RegExp((/^\w/.test(term) ? before : '') +
        term.replace(/\W/g, '\\$&') + (/\d$/.test(term) ? '(?!\\d)' : ''));

    return text => pattern.test(text);
}

/** @param {Row} row */
function haystack(row) {
    const {entry, verdict} = row;

    row.haystack = row.haystack || [
        entry.key, entry.address, entry.resolved, entry.static_down,
        entry.server && `static ${entry.server}`, entry.state, entry.reason,
        details(entry), verdict.label, verdict.words,
    ].join(' ').toLowerCase();

    return row.haystack;
}

/** @param {Row} row An exclusion that nobody intended. */
function faulty({entry, verdict}) {
    return Boolean(entry.reason) && verdict.tone === 'bad';
}

/** @param {Upstream} upstream */
function inScope({name, health, rules, services = {}}) {
    return picked(name) &&
        (!(place.show in HEALTHS) || health === place.show) &&
        (place.show !== 'rules' || rules.some(rule => rule.error)) &&
        (!place.service || Object.keys(services).includes(place.service));
}

/** @param {Upstream} upstream The words that its name does not answer for. */
function findersFor(upstream, wanted = terms()) {
    return wanted.map(finder).filter(t => !t(upstream.name.toLowerCase()));
}

/** @param {Upstream} upstream @returns {[string, number][]} */
function servicesFound(upstream) {
    const tests = findersFor(upstream);

    return Object.entries(upstream.services || {}).filter(([name]) =>
        (!place.service || name === place.service) &&
        tests.every(test => test(name.toLowerCase())));
}

/**
 * @param {Upstream} upstream
 * @returns {Row[] | null} Null if nothing about the upstream matches.
 */
function search(upstream) {
    if (!inScope(upstream)) {
        return null;
    }

    const address = addressWanted();
    const exact = address && rowsAt(address, upstream);
    const tests = findersFor(upstream, terms().flatMap(term => {
        if (!address || term !== address.term) {
            return term;
        }

        return exact ? [] : address.text;
    }));

    const rows = (exact || upstream.rows).filter(row =>
        (place.show !== 'faulty' || faulty(row)) &&
        (!place.service || row.entry.service === place.service ||
            row.entry.server) &&
        tests.every(test => test(haystack(row))));

    const matchesEmpty = !exact && place.show !== 'faulty' &&
        (!tests.length || servicesFound(upstream).length);

    return rows.length || matchesEmpty ? rows : null;
}
