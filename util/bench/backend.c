
/*
 * Copyright (C) The ngx_registry_module authors
 */


/*
 * Usage: backend PORT FILE [sick]
 *
 * Stands for any number of members: it listens on every loopback address and
 * answers with the four bytes of the one that was called.  It keeps its counts
 * in FILE.
 *
 * With "sick", members answer after 5 ms, but for four, by the last byte of
 * their address: two take 300 ms and say so by the status 203, one answers 503
 * at once, and one answers 503 to a third of its requests.
 */


#define _GNU_SOURCE

#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>


#define HEAD    "HTTP/1.1 200 OK\r\nContent-Length: 16\r\n\r\n"
#define EVENTS  256
#define FILES   4096

#define SLOW(member)    ((member) == 3 || (member) == 12)
#define BROKEN(member)  ((member) == 7)
#define FLAKY(member)   ((member) == 16)


typedef struct {
    uint64_t  requests;
    uint64_t  connections;
} counts_t;


typedef struct {
    int64_t          due;      /* in microseconds; 0 if nothing is owed */
    const char      *status;
    struct in_addr   called;
} debt_t;


static int listen_on_loopback(int port);
static void admit(int poller, int listener);
static void answer(int fd, struct in_addr called);
static void defer(int fd, struct in_addr called);
static int pay(void);
static int64_t now(void);
static void reply(int fd, const char *status, struct in_addr called);


static counts_t  *counts;
static int        sick;
static debt_t     debts[FILES];
static int        last_debtor;


int
main(int argc, char **argv)
{
    int                 i, n, fd, poller, listener;
    struct in_addr      called;
    struct epoll_event  events[EVENTS] = { { .events = EPOLLIN } };

    sick = (argc == 4 && strcmp(argv[3], "sick") == 0);

    if (argc != 3 + sick) {
        errx(2, "usage: backend PORT FILE [sick]");
    }

    listener = listen_on_loopback((int) strtol(argv[1], NULL, 10));
    poller = epoll_create1(0);

    if (epoll_ctl(poller, EPOLL_CTL_ADD, listener, events) == -1) {
        err(1, "epoll");
    }

    fd = open(argv[2], O_RDWR|O_CREAT, 0644);

    if (fd == -1 || ftruncate(fd, sizeof(counts_t)) == -1) {
        err(1, "%s", argv[2]);
    }

    counts = mmap(NULL, sizeof(counts_t), PROT_WRITE, MAP_SHARED, fd, 0);
    if (counts == MAP_FAILED) {
        err(1, "mmap");
    }

    for ( ;; ) {
        n = epoll_wait(poller, events, EVENTS, sick ? pay() : -1);

        for (i = 0; i < n; i++) {
            fd = (int) (events[i].data.u64 & UINT32_MAX);
            called.s_addr = events[i].data.u64 >> 32;

            if (fd == 0) {
                admit(poller, listener);

            } else {
                answer(fd, called);
            }
        }
    }
}


static int
listen_on_loopback(int port)
{
    int                 fd;
    struct sockaddr_in  any = { .sin_family = AF_INET };

    any.sin_port = htons(port);

    fd = socket(AF_INET, SOCK_STREAM|SOCK_NONBLOCK, 0);

    if (fd == -1
        || setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, "lo", sizeof("lo")) == -1
        || bind(fd, (struct sockaddr *) &any, sizeof(any)) == -1
        || listen(fd, 4096) == -1)
    {
        err(1, "cannot listen on port %d", port);
    }

    return fd;
}


static void
admit(int poller, int listener)
{
    int                 fd;
    socklen_t           len;
    struct epoll_event  event;
    struct sockaddr_in  local = { 0 };

    while ((fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK)) != -1) {
        len = sizeof(local);

        if (getsockname(fd, (struct sockaddr *) &local, &len) == -1) {
            err(1, "getsockname");
        }

        event.events = EPOLLIN;
        event.data.u64 = (uint64_t) local.sin_addr.s_addr << 32 | fd;

        if (epoll_ctl(poller, EPOLL_CTL_ADD, fd, &event) == -1) {
            err(1, "epoll");
        }

        counts->connections++;
    }

    if (errno != EAGAIN && errno != ECONNABORTED) {
        err(1, "accept");
    }
}


/* a proxy writes a request at once, and the next only after the reply */

static void
answer(int fd, struct in_addr called)
{
    char  request[4096];

    if (read(fd, request, sizeof(request)) <= 0) {
        if (fd < FILES) {
            debts[fd].due = 0;
        }

        close(fd);
        return;
    }

    if (sick) {
        defer(fd, called);

    } else {
        reply(fd, "200", called);
    }
}


static void
defer(int fd, struct in_addr called)
{
    uint32_t  member;

    member = ntohl(called.s_addr) & 0xff;

    if (BROKEN(member)) {
        reply(fd, "503", called);
        return;
    }

    if (fd >= FILES) {
        errx(1, "too many connections");
    }

    debts[fd].due = now() + (SLOW(member) ? 300000 : 5000);
    debts[fd].status = SLOW(member) ? "203" : "200";
    debts[fd].called = called;

    if (FLAKY(member) && random() % 3 == 0) {
        debts[fd].status = "503";
    }

    if (fd > last_debtor) {
        last_debtor = fd;
    }
}


/* sends the replies that are due; returns the milliseconds until the next */

static int
pay(void)
{
    int      fd, next, left;
    int64_t  time;

    time = now();
    next = -1;

    for (fd = 0; fd <= last_debtor; fd++) {

        if (debts[fd].due > time) {
            left = (int) ((debts[fd].due - time + 999) / 1000);
            next = (next == -1 || left < next) ? left : next;

        } else if (debts[fd].due) {
            debts[fd].due = 0;
            reply(fd, debts[fd].status, debts[fd].called);
        }
    }

    return next;
}


static int64_t
now(void)
{
    struct timespec  ts;

    clock_gettime(CLOCK_MONOTONIC, &ts);

    return (int64_t) ts.tv_sec * 1000000 + ts.tv_nsec / 1000;
}


static void
reply(int fd, const char *status, struct in_addr called)
{
    char  text[] = HEAD "................";

    memcpy(text + sizeof("HTTP/1.1"), status, 3);
    memcpy(text + sizeof(HEAD) - 1, &called, sizeof(called));

    counts->requests++;

    if (send(fd, text, sizeof(text) - 1, MSG_NOSIGNAL) == -1) {
        close(fd);
    }
}
