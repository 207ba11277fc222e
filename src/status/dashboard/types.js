/* The JSON status, for the type checker. The page does not load this. */

/**
 * @typedef {'ok' | 'warn' | 'bad' | 'idle'} Tone
 * @typedef {Node | string | false | null | undefined} Child
 * @typedef {[Tone, string]} Remark
 * @typedef {{tone: Tone, label: string, words: string}} Verdict
 * @typedef {{cause: string, seconds_left: number, times: number}} Ejection
 *
 * @typedef {object} Entry A member, a static server or an exclusion.
 * @property {string} [registry]
 * @property {string} [key]
 * @property {string} [server] Only a static server has it.
 * @property {boolean} [serving]
 * @property {string | null} [why]
 * @property {Ejection | null} [ejection]
 * @property {boolean} [failing]
 * @property {number} [failed_in_workers]
 * @property {boolean} [fail_open]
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
 * @property {Record<string, number>} [responses]
 * @property {number | null} [latency_ms]
 *
 * @typedef {object} Row An entry, and what the page adds to it.
 * @property {string} id
 * @property {Entry} entry
 * @property {Verdict} verdict
 * @property {number} [rate] Requests a second since the reading before.
 * @property {boolean} [erring] Its errors have grown since then.
 * @property {string} [haystack] What the filter searches.
 *
 * @typedef {object} Rule
 * @property {string} key
 * @property {number} line
 * @property {string} text
 * @property {string | null} error
 * @property {number | null} share
 * @property {string[]} picks
 *
 * @typedef {object} Watch
 * @property {string} registry
 * @property {string} path
 * @property {string} state
 * @property {boolean} holding
 * @property {boolean} from_snapshot
 * @property {number} unwritten
 * @property {string} [incomplete]
 * @property {string | null} last_error
 *
 * @typedef {object} UpstreamStatus
 * @property {string} health
 * @property {string[]} reasons
 * @property {number} serving
 * @property {boolean} complete
 * @property {number} unreadable
 * @property {number} [unsure_names]
 * @property {Record<string, number>} [services]
 * @property {Watch | null} rules_watch
 * @property {Rule[]} rules
 * @property {Entry[]} static
 * @property {Watch[]} watches
 * @property {Entry[]} members
 * @property {Entry[]} excluded
 *
 * @typedef {UpstreamStatus & {id: string, name: string, context: string,
 *     rows: Row[]}} Upstream
 *
 * @typedef {object} Address One that was typed into the filter.
 * @property {string} term As typed.
 * @property {string} text HOST or HOST:PORT.
 * @property {string} host
 * @property {boolean} named The host is no IP address.
 *
 * @typedef {object} Place What the URL says; each is empty by default.
 * @property {string} q The filter.
 * @property {string} upstream An exact name.
 * @property {string} service An exact name.
 * @property {string} show A key of SHOWS.
 * @property {string} view A key of VIEWS.
 *
 * @typedef {object} Announcement
 * @property {string} path
 * @property {string | null} key
 * @property {{state: string, cause: string | null} | null} check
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
 * @property {Announcement[]} [announcements]
 * @property {Record<string, Election>} [elections]
 *
 * @typedef {object} Status
 * @property {Record<string, Registry>} registries
 * @property {Record<string, UpstreamStatus>} upstreams
 * @property {Record<string, UpstreamStatus>} stream_upstreams
 */
