/* Numbers, times and lists as text. */

'use strict';

const numbers = new Intl.NumberFormat('en', {maximumFractionDigits: 2});

/** @param {number} n @param {string} one @param {string} [many] */
function count(n, one, many = `${one}s`) {
    return `${numbers.format(n)} ${n === 1 ? one : many}`;
}

/** @param {number} ms */
function ago(ms) {
    const seconds = Math.floor(ms / 1000);

    if (seconds < 120) {
        return seconds < 1 ? 'just now' : `${seconds} s ago`;
    }

    return seconds < 7200
        ? `${Math.floor(seconds / 60)} min ago`
        : `${Math.floor(seconds / 3600)} h ago`;
}

/** @param {number} ms */
function clock(ms) {
    const date = new Date(ms);

    return date.toDateString() === new Date().toDateString()
        ? date.toLocaleTimeString()
        : date.toLocaleString();
}

/** @param {number} n With a decimal only while it is small. */
function rounded(n) {
    return numbers.format(Number(n.toFixed(n < 10 ? 1 : 0)));
}

/** @param {string[]} names The first few of them. */
function some(names) {
    const rest = names.length - 3;

    return names.slice(0, 3).join(', ') +
        (rest > 0 ? ` and ${numbers.format(rest)} more` : '');
}
