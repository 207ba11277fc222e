/* The filter and the view, which the URL carries. */

'use strict';

/** @type {Place} */
const HOME = {q: '', upstream: '', service: '', show: '', view: ''};

const VIEWS = new Map([
    ['', 'Overview'],
    ['registries', 'Registries'],
    ['changes', 'Changes'],
]);

const SHOWS = new Map([
    ['down', 'upstreams that are down'],
    ['degraded', 'degraded upstreams'],
    ['faulty', 'faulty entries'],
    ['rules', 'upstreams with ignored rules'],
]);

const place = placeInUrl();

/** @returns {Place} */
function placeInUrl() {
    const query = new URLSearchParams(location.search);

    /** @type {(name: string, known?: Map<string, string>) => string} */
    const get = (name, known) => {
        const value = query.get(name) || '';

        return !known || known.has(value) ? value : '';
    };

    return {
        q: get('q') || get('address'),
        upstream: get('upstream'),
        service: get('service'),
        show: get('show', SHOWS),
        view: get('view', VIEWS),
    };
}

/**
 * Arguments that are not the page's own stay, as access may depend on them.
 *
 * @param {Partial<Place> | Record<string, string>} values
 */
function urlOf(values) {
    const query = new URLSearchParams(location.search);

    for (const [name, value] of
        Object.entries({...HOME, address: '', ...values})) {
        if (value) {
            query.set(name, value);
        } else {
            query.delete(name);
        }
    }

    /* nginx does not read "+" as a space */

    const search = String(query).replace(/\+/g, '%20');

    return location.origin + location.pathname + (search && `?${search}`);
}

/**
 * @param {Partial<Place>} to
 * @param {string} classes
 * @param {string} text
 * @param {string} [key] What it remains while its text changes.
 */
function link(to, classes, text, key = text) {
    return el('a', {class: classes, href: urlOf(to), 'data-key': key}, text);
}

/** @param {string} name An upstream's. */
function picked(name) {
    return !place.upstream ||
        name.toLowerCase() === place.upstream.toLowerCase();
}
