/* Asks nginx about an address in the filter, and says what is known of it. */

'use strict';

/** @type {Record<string, string>} */
const GAPS = {
    no_listing: 'has not been listed yet',
    zone_full: 'has entries that do not fit in the zone',
    truncated: 'was being replaced during this reading',
    out_of_date: 'may have changed since nginx last read it',
};

const lookup = {
    /** The address that the rest is about. */
    text: '',
    /** @type {Upstream[]} With only the rows at that address. */
    upstreams: [],
    failure: '',
};

/** @param {string} host */
function isIp(host) {
    return /^\d+(?:\.\d+){3}$|:/.test(host);
}

/** @param {string} host An IPv4 address with "010" or "300" in it. */
function misspelt(host) {
    return /^[\d.]+$/.test(host) &&
        host.split('.').some(part => /^0./.test(part) || Number(part) > 255);
}

/**
 * Takes a host, with or without a port, or a URL, also between quotes.
 *
 * @param {string} term
 * @returns {Address | null}
 */
function addressIn(term) {
    const [, scheme, text] =
        /^["'(<]*([a-z][\w+.-]*:\/\/(?:[^/?#]*@)?)?([^/?#"'),;>]*)/
            .exec(term) || [];
    const [, host, port] = /^(\[[\da-f:.]+\]|[\w.-]+)(?::(\d*))?$/.exec(text) ||
        /^(?=.*::|(?:.*:){7})([\da-f:.]+)$/.exec(text) || [];

    /* a network is not the address that it begins with */

    if (!host || /^[\da-f:.]+\/\d+$/.test(term) && !port) {
        return null;
    }

    const named = !isIp(host);
    const hostlike = /[a-z]/.test(host) &&
        (scheme || port || host === 'localhost' ||
            /^\w.*\.[a-z][\w-]*\.?$/.test(host));

    return !named || hostlike
        ? {term, host, named, text: port ? `${host}:${port}` : host}
        : null;
}

function addressWanted() {
    const all = terms().flatMap(term => addressIn(term) || []);

    const ips = all.filter(address => !address.named);

    /* a line of the error log has the client first, and the server as a URL */

    return ips.find(({term}) => term.includes('://')) || ips[0] || all[0];
}

/** @param {() => void} [late] */
async function lookUp(late) {
    const {text} = addressWanted() || {text: ''};
    const result = {text, upstreams: /** @type {Upstream[]} */ ([]),
        failure: ''};

    try {
        if (text) {
            result.upstreams = upstreamsOf(await fetchStatus(text, late));
        }
    } catch (error) {
        result.failure = causeOf(error);
    }

    if (text === (addressWanted() || {text: ''}).text) {
        Object.assign(lookup, result);
    }
}

/** @param {Address} address The upstreams that have it. */
function holders(address) {
    return lookup.text === address.text
        ? lookup.upstreams.filter(upstream => upstream.rows.length)
        : [];
}

/**
 * @param {Address} address
 * @param {Upstream} upstream
 * @returns {Row[] | null} Null if no upstream is known to have the address.
 */
function rowsAt(address, upstream) {
    const all = holders(address);
    const own = all.find(holder => holder.id === upstream.id);

    if (!own) {
        return all.length ? [] : null;
    }

    const measured = indexed(upstream.rows);

    return own.rows.map(row => {
        const {rate, erring} = measured.get(row.id) || row;

        return {...row, rate, erring};
    });
}

/** @param {Address} address Why nginx may not know of it. */
function doubts(address) {
    const gaps = lookup.upstreams.flatMap(({name, watches}) => watches
        .flatMap(({path, registry, incomplete}) => incomplete
            ? `${name}: ${path} in ${registry} ${GAPS[incomplete]}.`
            : []));
    const unreadable = lookup.upstreams.filter(u => u.unreadable)
        .map(({name, unreadable: n}) => `${name}: no address can be read in ` +
            `${count(n, 'entry', 'entries')}.`);
    const unsure = lookup.upstreams
        .flatMap(({name, unsure_names: n}) => n && !address.named
            ? `${name}: the host name of ${count(n, 'entry', 'entries')} may ` +
                'stand for this address, which then gets no traffic there.'
            : []);

    return gaps.concat(unreadable, unsure);
}

/** @param {Upstream} upstream With only the rows at an address. */
function outcome({rows}) {
    const serving = rows.filter(row => row.entry.serving);
    const served = new Set(serving.map(row => row.entry.address));

    if (!serving.length) {
        return 'is known but does not serve';
    }

    if (serving.some(row => row.entry.failing)) {
        return 'gets requests but fails them';
    }

    return rows.every(({entry}) =>
        served.has(entry.address) || entry.reason === 'superseded')
        ? 'serves'
        : 'serves with only some of its entries';
}

/** @param {Address} address @param {Upstream[]} found */
function foundWords(address, found) {
    /** @type {Map<string, string[]>} */
    const names = new Map();

    found.forEach(u => file(names, outcome(u),
        u.context === 'http' ? u.name : `${u.name} (stream)`));

    return `${address.text} ${Array.from(names,
        ([words, all]) => `${words} in ${some(all)}`).join(', and ')}.`;
}

/** @param {Address} address @param {Upstream[]} found */
function foundAnswer(address, found) {
    const serves = found.every(upstream => outcome(upstream) === 'serves');
    const hidden = reading.upstreams.some(upstream =>
        found.some(u => u.id === upstream.id) && !search(upstream));

    return notice(serves ? 'ok' : 'warn', foundWords(address, found), ' ',
        hidden && link({q: address.text}, '', 'Show it in every upstream'));
}

/**
 * @param {boolean} mentioned Some rows have the address in their text.
 * @returns {HTMLElement[]} Empty unless the filter has an address.
 */
function answer(mentioned) {
    const address = addressWanted();

    if (!address) {
        return [];
    }

    const {text, host, named} = address;
    const found = holders(address);

    if (found.length) {
        return [foundAnswer(address, found)];
    }

    /* a word with dots may as well be a key or a service */

    if (named && mentioned && address.term === host) {
        return [];
    }

    if (lookup.text !== text) {
        return [notice('idle', `Looking up ${text}…`)];
    }

    const invalid = lookup.failure === 'status 400' || misspelt(host);

    if (invalid || lookup.failure) {
        return [notice('warn', invalid
            ? `${text} is not a valid address.`
            : `${text} cannot be looked up (${lookup.failure}).`)];
    }

    const open = doubts(address);
    const words = open.length
        ? `nginx cannot tell whether ${text} is registered. `
        : `${text} is not registered ${named ? 'by that name ' : ''}under ` +
            'any path that nginx watches. ';

    return [notice(open.length ? 'warn' : 'idle', words,
        named && 'Try its IP address too. ',
        mentioned && 'What is below only mentions it. ',
        text !== host && link({q: host}, '', 'Try any port'),
        ...open.slice(0, 5).map(doubt => el('span', 'doubt', doubt)),
        open.length > 5 && el('span', 'doubt',
            `And ${count(open.length - 5, 'more cause')}.`))];
}
