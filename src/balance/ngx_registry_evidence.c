
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <balance/ngx_registry_evidence.h>


/* luck gives an equal member such a window about once in 2^28 */
#define NGX_REGISTRY_EVIDENCE_BITS   28

/* the samples that a window has at least, and those that it has to convince */
#define NGX_REGISTRY_EVIDENCE_FEW    4
#define NGX_REGISTRY_EVIDENCE_MANY   32

/* one hiccup hits all the requests in flight, so a window must last */
#define NGX_REGISTRY_EVIDENCE_BURST  100
#define NGX_REGISTRY_EVIDENCE_PAUSE  500

/* the failures that one burst may cost, before the member is paused */
#define NGX_REGISTRY_EVIDENCE_FLOOD  128

/* the least share of failures that matters */
#define NGX_REGISTRY_EVIDENCE_SHARE  0.05


static void ngx_registry_evidence_count(ngx_registry_sums_t *sums,
    uint64_t value);
static ngx_uint_t ngx_registry_evidence_weigh(ngx_registry_window_t *window,
    ngx_registry_sums_t *peers, ngx_registry_sample_t *sample);
static ngx_uint_t ngx_registry_evidence_certain(ngx_registry_sums_t *own,
    ngx_registry_sums_t *peers, double excess);
static double ngx_registry_evidence_variance(ngx_registry_sums_t *sums);


#define ngx_registry_evidence_mean(sums)                                      \
    ((double) (sums)->sum / (double) (sums)->count)

/* how far the logarithm lies above its chord, that far into a doubling */

#define ngx_registry_evidence_bulge(part)                                     \
    ((part) * (NGX_REGISTRY_EVIDENCE_UNIT - (part))                           \
     / (3 * NGX_REGISTRY_EVIDENCE_UNIT))


ngx_uint_t
ngx_registry_evidence_add(ngx_registry_window_t *window,
    ngx_registry_sums_t *all, ngx_registry_sample_t *sample)
{
    ngx_uint_t           bad, outlier;
    ngx_registry_sums_t  peers;

    sample->pause = 0;

    ngx_registry_evidence_count(all, sample->value);
    ngx_registry_evidence_count(&window->own, sample->value);

    peers.count = all->count - window->start.count - window->own.count;
    peers.sum = all->sum - window->start.sum - window->own.sum;
    peers.squares = all->squares - window->start.squares - window->own.squares;

    if (window->open) {
        outlier = ngx_registry_evidence_weigh(window, &peers, sample);

        if (!window->open) {
            ngx_registry_evidence_reset(window, all);
        }

        return outlier;
    }

    if (sample->factor == 0) {
        bad = sample->value;

    } else if (peers.count) {
        bad = (sample->value * peers.count
               > peers.sum + sample->factor / 2 * peers.count);

    } else {
        return 0;
    }

    /* the sample that opens a window was chosen for being bad: it stays out */

    ngx_registry_evidence_reset(window, all);

    window->open = bad;
    window->since = sample->now;

    return 0;
}


void
ngx_registry_evidence_reset(ngx_registry_window_t *window,
    ngx_registry_sums_t *all)
{
    window->start = *all;
    window->open = 0;

    ngx_memzero(&window->own, sizeof(ngx_registry_sums_t));
}


ngx_uint_t
ngx_registry_evidence_log(uint64_t n)
{
    ngx_uint_t  whole, part;

    if (n == 0) {
        return 0;
    }

    whole = 63 - __builtin_clzll(n);
    part = (n << (63 - whole) >> 55) - NGX_REGISTRY_EVIDENCE_UNIT;

    return whole * NGX_REGISTRY_EVIDENCE_UNIT + part
           + ngx_registry_evidence_bulge(part);
}


uint64_t
ngx_registry_evidence_exp(ngx_uint_t log)
{
    uint64_t    n;
    ngx_uint_t  whole, part;

    whole = ngx_min(log / NGX_REGISTRY_EVIDENCE_UNIT, 48);
    part = log % NGX_REGISTRY_EVIDENCE_UNIT;

    n = NGX_REGISTRY_EVIDENCE_UNIT + part - ngx_registry_evidence_bulge(part);

    return ((n << whole) + NGX_REGISTRY_EVIDENCE_UNIT / 2)
           / NGX_REGISTRY_EVIDENCE_UNIT;
}


static void
ngx_registry_evidence_count(ngx_registry_sums_t *sums, uint64_t value)
{
    sums->count++;
    sums->sum += value;
    sums->squares += value * value;
}


static ngx_uint_t
ngx_registry_evidence_weigh(ngx_registry_window_t *window,
    ngx_registry_sums_t *peers, ngx_registry_sample_t *sample)
{
    double          excess, needed;
    ngx_msec_int_t  span, left;

    if (window->own.count < NGX_REGISTRY_EVIDENCE_FEW || peers->count == 0) {
        return 0;
    }

    sample->own = ngx_registry_evidence_mean(&window->own);
    sample->peers = ngx_registry_evidence_mean(peers);

    excess = sample->own - sample->peers;

    if (sample->factor) {
        needed = (double) sample->factor;
        span = NGX_REGISTRY_EVIDENCE_PAUSE;

    } else {
        needed = NGX_REGISTRY_EVIDENCE_SHARE
                 + sample->peers * (1 - sample->peers);
        span = NGX_REGISTRY_EVIDENCE_BURST;
    }

    if (excess <= needed) {
        window->open = (excess > needed / 2
                        && window->own.count < NGX_REGISTRY_EVIDENCE_MANY);
        return 0;
    }

    left = span - (ngx_msec_int_t) (sample->now - window->since);

    /*
     * A member that fails fast draws all the requests of "least_conn".  Only
     * time can tell that from a hiccup, so it waits the burst out, and is an
     * outlier if it then fails again.
     */

    if (!sample->factor && window->own.sum >= NGX_REGISTRY_EVIDENCE_FLOOD) {

        if (sample->value == 0) {
            return 0;
        }

        sample->pause = ngx_max(left, 0);
    }

    if (left > 0
        || !ngx_registry_evidence_certain(&window->own, peers, excess))
    {
        return 0;
    }

    window->open = 0;

    return 1;
}


/*
 * By Cantelli's inequality, a sample exceeds its mean by that much with a
 * chance of variance / (variance + excess^2) at most, whatever the
 * distribution.  The variance counts one more sample of the peers as being as
 * bad, so that a few good ones prove little.
 */

static ngx_uint_t
ngx_registry_evidence_certain(ngx_registry_sums_t *own,
    ngx_registry_sums_t *peers, double excess)
{
    double      n, m, variance, odds;
    ngx_uint_t  log;

    n = (double) own->count;
    m = (double) peers->count;

    variance = ngx_registry_evidence_variance(own)
               + ngx_registry_evidence_variance(peers)
               + excess * excess / (m + 1);

    odds = 1 + excess * excess / variance;

    log = ngx_registry_evidence_log((uint64_t) (odds * 1024))
          - ngx_registry_evidence_log(1024);

    return (double) log * n * m / (n + m)
           >= NGX_REGISTRY_EVIDENCE_BITS * NGX_REGISTRY_EVIDENCE_UNIT;
}


static double
ngx_registry_evidence_variance(ngx_registry_sums_t *sums)
{
    double  mean, variance;

    mean = ngx_registry_evidence_mean(sums);
    variance = (double) sums->squares / (double) sums->count - mean * mean;

    return ngx_max(variance, 0);
}
