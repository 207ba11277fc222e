/* Draws a card for each upstream that the filter lets through. */

'use strict';

const FIRST_UPSTREAMS = 20;
const FIRST_RULES = 5;
const FIRST_SERVICES = 12;

/** @param {Upstream} upstream How many rows have each label. */
function tally({rows, serving}) {
    /** @type {Map<string, Tone[]>} */
    const tones = new Map();

    rows.filter(row => !row.entry.serving)
        .forEach(({verdict}) => file(tones, verdict.label, verdict.tone));

    return [
        badge(serving ? 'idle' : 'bad', `${numbers.format(serving)} serving`),
        ...Array.from(tones, ([label, all]) => badge(
            all.includes('bad') ? 'bad' : 'idle',
            `${numbers.format(all.length)} ${label}`)),
    ];
}

/** @param {Upstream} upstream Those that nobody serves come first. */
function serviceList(upstream) {
    const list = `services ${upstream.id}`;
    const all = servicesFound(upstream)
        .map(([id, serving]) => ({id, serving}))
        .sort((a, b) => Number(a.serving > 0) - Number(b.serving > 0));
    const shown = arrange(list, all, FIRST_SERVICES,
        ({id}) => ({id, serving: 0}));

    return shown.length > 0 && el('div', {class: 'services', 'data-key': list},
        el('span', 'muted', 'Services'),
        ...shown.map(({id, serving}) => link(
            {upstream: upstream.name, service: id},
            `badge ${serving ? 'idle' : 'bad'}`,
            `${id}: ${serving ? numbers.format(serving) : 'nobody'}`, id)),
        more(list, shown.length, all.length, MORE_ROWS));
}

/** @param {Rule} rule */
function ruleLine({key, line, text, error, share, picks}) {
    const where = line ? `${key}, line ${line}` : key;

    return el('div', {class: 'rule', 'data-key': where},
        badge(error ? 'bad' : 'idle', error ? 'ignored rule' : 'rule'),
        el('span', 'mono', text),
        error && el('span', 'why bad', `${error}.`),
        !error && (picks.length
            ? el('span', 'why idle', share === null
                ? `Picks ${some(picks)}.`
                : `${share}% of the requests are for ${some(picks)}.`)
            : el('span', 'why warn', 'Picks no member.')),
        el('span', 'detail', where));
}

/** @param {Upstream} upstream Those with an error come first. */
function ruleLines({id, rules}) {
    const list = `rules ${id}`;
    const shown = rules.slice()
        .sort((a, b) => Number(!a.error) - Number(!b.error))
        .slice(0, steady.limits.get(list) || FIRST_RULES);

    return [
        ...shown.map(ruleLine),
        more(list, shown.length, rules.length, MORE_ROWS),
    ];
}

/** @param {Upstream} upstream @param {Row[]} rows */
function upstreamCard(upstream, rows) {
    const {id, name, context, health} = upstream;

    return el('section', {class: 'card', 'data-key': id},
        el('div', {class: 'title', 'data-key': 'title'},
            el('h3', '', link({upstream: name}, 'plain', name)),
            badge(HEALTHS[health], health),
            el('span', 'muted', context),
            ...tally(upstream)),
        ...upstream.watches.map(watch => el('div', 'watch muted',
            watch.registry, el('span', 'mono', watch.path))),
        serviceList(upstream),
        ...upstreamTroubles(upstream).map(trouble => notice(...trouble)),
        ...ruleLines(upstream),
        ...entryTable(upstream, rows));
}

/** @param {Upstream} upstream The lower, the earlier it is listed. */
function standing({name, health, rows, rules}) {
    if (terms().includes(name.toLowerCase())) {
        return -1;
    }

    const flawed = rows.some(faulty) || rules.some(rule => rule.error);

    return URGENCY[HEALTHS[health]] * 2 + Number(!flawed);
}

function upstreamsFound() {
    return reading.upstreams.flatMap(upstream => {
        const rows = search(upstream);

        return rows
            ? {id: upstream.id, upstream, rows, rank: standing(upstream)}
            : [];
    }).sort((a, b) => a.rank - b.rank);
}

/** @param {ReturnType<typeof upstreamsFound>} found */
function upstreamCards(found) {
    const all = indexed(reading.upstreams);
    const shown = arrange('upstreams', found, FIRST_UPSTREAMS, old => {
        const upstream = all.get(old.id) || old.upstream;

        return {...old, upstream, rows: []};
    }).filter(({id}) => all.has(id));

    if (!shown.length) {
        return addressWanted() ? [] : [el('p', 'card empty', all.size
            ? 'Nothing matches. To learn whether a server is registered, ' +
                'type its whole address.'
            : 'No upstream has a registry_watch.')];
    }

    return [
        ...shown.map(({upstream, rows}) => upstreamCard(upstream, rows)),
        more('upstreams', shown.length, found.length, FIRST_UPSTREAMS),
    ];
}
