/* The JSON status, for the type checker. The page does not load this. */

/**
 * @typedef {'ok' | 'warn' | 'bad' | 'idle'} Tone
 * @typedef {Node | string | false | null | undefined} Child
 *
 * @typedef {object} Entry A member, or with a reason an exclusion.
 * @property {string} registry
 * @property {string} key
 * @property {string | null} address
 * @property {string} [reason]
 * @property {string} [cause]
 * @property {string} [state]
 * @property {string} [service]
 * @property {string[]} [resolved]
 * @property {string[]} [static_down]
 * @property {number} [weight]
 * @property {number} [preference]
 * @property {boolean} [held]
 * @property {Record<string, string>} [meta]
 * @property {number} [requests]
 * @property {number} [failures]
 * @property {number} [rate] Requests a second, worked out here.
 * @property {boolean} [failing] Some of its latest requests failed.
 * @property {string} [haystack] What the filter searches.
 *
 * @typedef {object} Watch
 * @property {string} registry
 * @property {string} path
 * @property {string} state
 * @property {boolean} holding
 * @property {boolean} from_snapshot
 * @property {number} unwritten
 * @property {string | null} last_error
 *
 * @typedef {object} UpstreamStatus
 * @property {boolean} ready
 * @property {Watch[]} watches
 * @property {Entry[]} members
 * @property {Entry[]} excluded
 *
 * @typedef {UpstreamStatus & {id: string, name: string, context: string}}
 *     Upstream
 *
 * @typedef {object} Change
 * @property {number} time_ms
 * @property {string} [upstream]
 * @property {string} [stream_upstream]
 * @property {string} text
 *
 * @typedef {object} Election
 * @property {string} role
 * @property {{term: number, key: string, address: string | null} | null} leader
 *
 * @typedef {object} Registry
 * @property {string} type
 * @property {string} state
 * @property {string | null} server
 * @property {'grpc' | 'json'} [protocol]
 * @property {number | null} last_contact_ms
 * @property {string | null} last_error
 * @property {number} reconnects
 * @property {{size: number, used: number, full: boolean}} zone
 * @property {Change[]} changes
 * @property {{state: string, last_error: string | null}} [session]
 * @property {{path: string, key: string | null}[]} [announcements]
 * @property {Record<string, Election>} [elections]
 *
 * @typedef {object} Status
 * @property {Record<string, Registry>} registries
 * @property {Record<string, UpstreamStatus>} upstreams
 * @property {Record<string, UpstreamStatus>} stream_upstreams
 */
