/* Keeps what the user points at, or has focused, in its place. */

'use strict';

/** A pointer that rests for so long is not in use. */
const REST_MS = 30000;

const steady = {
    /** @type {{x: number, y: number, tick: number} | null} */
    pointer: null,
    holding: false,
    /** @type {Map<string, {id: string}[]>} Each list as it was last drawn. */
    drawn: new Map(),
    /** @type {Map<string, number>} How many items each list was opened to. */
    limits: new Map(),
};

/** @param {string} id @returns {Element | null} What is pointed at in it. */
function pointedIn(id) {
    const at = steady.pointer;
    const node = at && performance.now() - at.tick < REST_MS
        ? document.elementFromPoint(at.x, at.y)
        : null;

    return byId(id).contains(node) ? node : null;
}

/**
 * The items of a list that are to be drawn.  While the order is held, those
 * that were drawn keep their places and new ones come after them.
 *
 * @template {{id: string}} T
 * @param {string} list
 * @param {T[]} items
 * @param {number} first How many it shows until it is opened.
 * @param {(old: T) => T} stay Gives one that is no longer among the items.
 * @returns {T[]}
 */
function arrange(list, items, first, stay) {
    const before = /** @type {T[]} */ (steady.drawn.get(list) || []);
    let all = items;

    if (steady.holding) {
        const now = indexed(items);
        const kept = indexed(before);

        all = before.map(old => now.get(old.id) || stay(old))
            .concat(items.filter(item => !kept.has(item.id)));
    }

    const shown = all.slice(0, steady.limits.get(list) || first);

    steady.drawn.set(list, shown);

    return shown;
}

/**
 * @param {string} list
 * @param {number} shown
 * @param {number} total
 * @param {number} step
 */
function more(list, shown, total, step) {
    return shown < total && el('p', {class: 'more', 'data-key': list},
        `${numbers.format(shown)} of ${numbers.format(total)} shown`,
        el('button', {'data-list': list, 'data-limit': String(shown + step)},
            'Show more'));
}

/**
 * Scrolls by as much as the anchor has moved, and makes room for that.
 *
 * @param {Element} anchor
 * @param {number} top
 */
function pin(anchor, top) {
    const {style} = byId('upstreams');
    const moved = () => anchor.getBoundingClientRect().top - top;

    if (Math.abs(moved()) < 0.1) {
        return;
    }

    const by = Math.ceil(moved());

    document.body.style.minHeight = `${scrollY + by + innerHeight}px`;
    scrollBy(0, by);

    if (moved() < 0) {
        style.paddingTop = `${parseFloat(style.paddingTop || '0') - moved()}px`;
    }
}

/** @param {() => void} draw @param {boolean} afresh The user has moved on. */
function steadily(draw, afresh) {
    const focused = document.activeElement;
    const pointed = afresh ? null : pointedIn('upstreams');
    const anchor = pointed && pointed.closest('tr, .card > *, .card');
    const top = anchor ? anchor.getBoundingClientRect().top : 0;

    steady.holding = Boolean(pointed);
    byId('held').hidden = !pointed;

    if (!pointed) {
        steady.drawn.clear();
        document.body.style.minHeight = '';
        byId('upstreams').style.paddingTop = '';
    }

    draw();

    if (anchor && anchor.isConnected) {
        pin(anchor, top);
    }

    /* an element loses the focus when it is moved */

    if (focused instanceof HTMLElement && focused !== document.activeElement) {
        focused.focus({preventScroll: true});
    }
}
