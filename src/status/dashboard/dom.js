/* Text from a registry reaches the page only as text nodes, through el(). */

'use strict';

/** @param {string} id */
function byId(id) {
    return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @param {string} tag
 * @param {string | Record<string, string>} attributes Or just the classes.
 * @param {Child[]} children
 */
function el(tag, attributes, ...children) {
    const node = document.createElement(tag);
    const all = typeof attributes === 'string'
        ? {class: attributes}
        : attributes;

    for (const [name, value] of Object.entries(all)) {
        if (value) {
            node.setAttribute(name, value);
        }
    }

    for (const child of children) {
        if (child) {
            node.append(child);
        }
    }

    return node;
}

/** @param {Node} node What tells it from its siblings. */
function identity(node) {
    const key = node instanceof HTMLElement && node.dataset.key;

    return `${node.nodeName} ${key || ''}`;
}

/** @param {Node} old @param {Node} node */
function update(old, node) {
    if (!(old instanceof Element && node instanceof Element)) {
        if (old.nodeValue !== node.nodeValue) {
            old.nodeValue = node.nodeValue;
        }

        return;
    }

    old.getAttributeNames().filter(name => !node.hasAttribute(name))
        .forEach(name => old.removeAttribute(name));

    for (const {name, value} of node.attributes) {
        if (old.getAttribute(name) !== value) {
            old.setAttribute(name, value);
        }
    }

    patch(old, Array.from(node.childNodes));
}

/**
 * Changes only what differs, so that a refresh keeps focus and selection.
 * An element with a data-key stays the same element wherever it moves.
 *
 * @param {Node} parent
 * @param {(Node | false | null | undefined)[]} wanted
 */
function patch(parent, wanted) {
    /** @type {Map<string, ChildNode[]>} */
    const spare = new Map();

    parent.childNodes.forEach(old => file(spare, identity(old), old));

    const nodes = wanted.flatMap(node => {
        const old = node && (spare.get(identity(node)) || []).shift();

        if (node && old) {
            update(old, node);
        }

        return old || node || [];
    });

    spare.forEach(unused => unused.forEach(old => old.remove()));

    let next = parent.firstChild;

    for (const node of nodes) {
        if (next && node === next) {
            next = next.nextSibling;
        } else {
            parent.insertBefore(node, next);
        }
    }
}

/** @template T @param {Map<string, T[]>} map @param {string} key
 *  @param {T} value */
function file(map, key, value) {
    const list = map.get(key) || [];

    list.push(value);
    map.set(key, list);
}

/** @param {Tone} tone @param {string} text */
function badge(tone, text) {
    return el('span', `badge ${tone}`, text);
}

/** @param {Tone} tone @param {Child[]} text */
function notice(tone, ...text) {
    return el('p', `notice ${tone}`, ...text);
}

/** @param {number} value @param {number} max */
function bar(value, max) {
    return el('progress', {value: String(value), max: String(max || 1)});
}
