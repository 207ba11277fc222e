/* Draws the header, and puts the page together. */

'use strict';

/** @param {Status} status Each count leads to what it counts. */
function counts(status) {
    const all = reading.upstreams;

    /** @type {(part: (upstream: Upstream) => number) => number} */
    const sum = part => all.reduce((total, u) => total + part(u), 0);

    const down = sum(u => Number(u.health === 'down'));
    const degraded = sum(u => Number(u.health === 'degraded'));
    const faults = sum(u => u.rows.filter(faulty).length);
    const ignored = sum(u => u.rules.filter(rule => rule.error).length);
    const apart = Object.values(status.registries).filter(unwell).length;

    /** @type {[unknown, Tone, string, Partial<Place>][]} */
    const badges = [
        [!down && !degraded && !apart,
            reading.failure || reading.paused ? 'idle' : 'ok',
            `${numbers.format(sum(u => u.serving))} serving in ` +
                count(all.length, 'upstream'), {}],
        [down, 'bad', `${count(down, 'upstream')} down`, {show: 'down'}],
        [degraded, 'warn', `${count(degraded, 'upstream')} degraded`,
            {show: 'degraded'}],
        [apart, 'warn', `${count(apart, 'registry', 'registries')} in trouble`,
            {view: 'registries'}],
        [faults, 'bad', count(faults, 'faulty entry', 'faulty entries'),
            {show: 'faulty'}],
        [ignored, 'bad', count(ignored, 'ignored rule'), {show: 'rules'}],
    ];

    return badges.filter(row => row[0]).map(([, tone, text, to]) =>
        link(to, `badge ${tone}`, text, JSON.stringify(to)));
}

/** The views, and what narrows them, which a click undoes. */
function navigation() {
    const tabs = Array.from(VIEWS, ([view, name]) => {
        const tab = link({...place, view}, 'tab', name);

        if (view === place.view) {
            tab.setAttribute('aria-current', 'page');
        }

        return tab;
    });

    const scopes = Object.entries({
        upstream: place.upstream && `upstream ${place.upstream}`,
        service: place.service && `service ${place.service}`,
        show: SHOWS.get(place.show),
    }).flatMap(([name, text]) => text
        ? link({...place, [name]: ''}, 'badge idle', `Only ${text} ×`, name)
        : []);

    return tabs.concat(scopes);
}

function warning() {
    const {status, failure, paused, time} = reading;

    if (!status) {
        return failure && `${failure}. Trying again.`;
    }

    return paused
        ? `Paused: this page shows the state at ${clock(time)}.`
        : failure && `${failure}, so this page is out of date: it shows ` +
            `the state at ${clock(time)}. Trying again.`;
}

/** @param {Status} status @param {boolean} afresh */
function drawStatus(status, afresh) {
    const found = upstreamsFound();

    byId('main').className = place.view ? 'single' : '';
    byId('overview').hidden = place.view !== '';
    byId('sources').hidden = place.view === 'changes';
    byId('history').hidden = place.view === 'registries';
    byId('updated').textContent = `Updated ${clock(reading.time)}`;

    patch(byId('verdict'), counts(status));
    patch(byId('views'), navigation());
    patch(byId('answer'), answer(found.length > 0));
    patch(byId('upstreams'), upstreamCards(found));
    patch(byId('registries'), registryCards(status));

    if (afresh || !pointedIn('changes')) {
        patch(byId('changes'), changeItems(status));
    }
}

/** @param {boolean} [afresh] The user has asked for something else. */
function render(afresh = false) {
    const status = reading.status;
    const text = warning();

    patch(byId('failure'), [document.createTextNode(text)]);
    byId('failure').className = `notice ${reading.paused ? 'idle' : 'bad'}`;
    byId('failure').hidden = !text;

    if (status) {
        steadily(() => drawStatus(status, afresh), afresh);
    }
}
