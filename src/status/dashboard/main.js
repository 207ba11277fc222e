/* Reads the status again and again, and answers the controls. */

'use strict';

const REFRESH_MS = 2000;
const SLOWEST_MS = 10000;
const TYPING_MS = 150;

const filter = /** @type {HTMLInputElement} */ (byId('filter'));

const controls = {
    pollTimer: 0,
    polling: false,
    typingTimer: 0,
    /** The history's latest entry is of a filter that is still being typed. */
    typing: false,
};

/** @param {string} words */
function fail(words) {
    reading.failure = words;
    render();
}

async function refresh() {
    const late = () => fail('nginx does not answer');

    try {
        const [status] =
            await Promise.all([fetchStatus('', late), lookUp(late)]);

        if (!reading.paused || !reading.status) {
            accept(status);
            render();
        }
    } catch (error) {
        fail(`The status cannot be read (${causeOf(error)})`);
    }
}

/* the longer a reading takes, the longer nginx is left alone after it */

function poll() {
    const start = performance.now();
    const failed = reading.failure;

    if (controls.polling) {
        return;
    }

    const idle = reading.status && (reading.paused || document.hidden);

    clearTimeout(controls.pollTimer);
    controls.polling = true;

    (idle ? Promise.resolve() : refresh()).finally(() => {
        const took = failed || reading.failure ? 0 : performance.now() - start;

        controls.polling = false;
        controls.pollTimer = setTimeout(poll,
            Math.min(Math.max(REFRESH_MS, 5 * took), SLOWEST_MS));
    });
}

/** Shows what the URL asks for. */
async function arrive() {
    Object.assign(place, placeInUrl());
    steady.limits.clear();
    render(true);

    if (addressWanted()) {
        await lookUp();
        render(true);
    }
}

/** The same, when it was not typed. */
function jump() {
    clearTimeout(controls.typingTimer);
    controls.typing = false;
    filter.value = placeInUrl().q;
    arrive();
}

/* one filter is one step of the history, however many keys it took */

function typed() {
    clearTimeout(controls.typingTimer);

    if (filter.value === place.q) {
        return;
    }

    const view = place.view === 'changes' ? place.view : '';

    history[controls.typing ? 'replaceState' : 'pushState'](null, '',
        urlOf({...place, view, q: filter.value}));
    controls.typing = true;
    arrive();
}

filter.addEventListener('input', () => {
    clearTimeout(controls.typingTimer);
    controls.typingTimer = setTimeout(typed, TYPING_MS);
});

filter.addEventListener('change', () => {
    typed();
    controls.typing = false;
});

byId('pause').addEventListener('click', () => {
    reading.paused = !reading.paused;
    byId('pause').textContent = reading.paused ? 'Resume' : 'Pause';

    if (reading.paused) {
        render();
    } else {
        poll();
    }
});

document.addEventListener('click', event => {
    const target = /** @type {HTMLElement} */ (event.target);
    const {list, limit} = target.dataset;

    if (list) {
        steady.limits.set(list, Number(limit));
        render();

    } else if (target instanceof HTMLAnchorElement &&
        !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey)) {
        event.preventDefault();

        if (target.href !== location.href) {
            history.pushState(null, '', target.href);
        }

        jump();
        scrollTo(0, 0);
    }
});

document.addEventListener('pointermove', event => {
    steady.pointer = event.pointerType === 'touch'
        ? null
        : {x: event.clientX, y: event.clientY, tick: performance.now()};
});

document.documentElement.addEventListener('pointerleave', () => {
    steady.pointer = null;
});

document.addEventListener('visibilitychange', poll);
addEventListener('popstate', jump);

filter.value = place.q;
poll();
