"""One shard of the scripted server: its records, sessions and history."""

import bisect
import copy
import time
from collections import namedtuple
from urllib.parse import quote

from protocol import key_hash, nonzero, pb

NO_KEY, OTHER_VERSION, NO_SESSION = 1, 2, 3
CREATED, MODIFIED, DELETED, RANGE_DELETED = range(4)
EQUAL, CEILING = 0, 2

Entry = namedtuple('Entry', 'value id modifications created modified session '
                            'identity partition')


def natural(key):
    return key.encode()


def hierarchical(key):
    return (key.count('/') - key.endswith('//'),
            key.encode().replace(b'/', b'\xff'))


def optional(message, field):
    return getattr(message, field) if message.HasField(field) else None


def version(entry):
    return pb.Version(session=entry.session, identity=entry.identity,
                      **nonzero(id=entry.id, modifications=entry.modifications,
                                created=entry.created,
                                modified=entry.modified))


class Shard:
    def __init__(self, number, hashes, order):
        self.number, self.hashes, self.order = number, hashes, order
        self.node = 0
        self.term = 0
        self.entries = {}
        self.index = []
        self.offset = self.version = -1
        self.history = []
        self.timeouts = {}
        self.deadlines = {}

    def lead(self, node):
        """A new leader gives each session its whole time."""
        self.node = node
        self.term += 1

        for session in self.timeouts:
            self.beat(session)

    def child(self, number, hashes):
        child = copy.copy(self)
        child.number, child.hashes, child.history = number, hashes, []
        child.timeouts, child.deadlines = dict(self.timeouts), {}
        child.entries = {
            key: entry for key, entry in self.entries.items()
            if hashes[0] <= key_hash(entry.partition or key) <= hashes[1]}
        child.index = [key for key in self.index if key in child.entries]
        child.lead(self.node)

        return child

    def _place(self, key):
        return bisect.bisect_left(self.index, self.order(key), key=self.order)

    def keys(self, start, end):
        return self.index[self._place(start):self._place(end) if end else None]

    def record(self, key, with_value, with_key):
        entry = self.entries.get(key)

        if entry is None:
            return pb.Record(status=NO_KEY)

        return pb.Record(version=version(entry), key=key if with_key else None,
                         value=entry.value if with_value else None)

    def get(self, get):
        key = get.key

        if get.comparison == CEILING:
            place = self._place(key)
            key = self.index[place] if place < len(self.index) else None

        elif get.comparison != EQUAL:
            raise NotImplementedError('that comparison')

        return self.record(key, get.with_value, get.comparison != EQUAL)

    def _conflicts(self, request):
        entry = self.entries.get(request.key)

        return optional(request, 'expected') not in (
            None, entry.id if entry else -1)

    def _put(self, put, now, changes):
        session = optional(put, 'session')
        old = self.entries.get(put.key)

        if self._conflicts(put):
            return pb.Outcome(status=OTHER_VERSION)

        if session is not None and session not in self.timeouts:
            return pb.Outcome(status=NO_SESSION)

        if old is None:
            self.index.insert(self._place(put.key), put.key)

        self.version += 1
        entry = self.entries[put.key] = Entry(
            put.value, self.version, old.modifications + 1 if old else 0,
            old.created if old else now, now, session,
            optional(put, 'identity'), optional(put, 'partition'))

        changes[put.key] = pb.Change(
            version=entry.id, **nonzero(type=MODIFIED if old else CREATED))

        return pb.Outcome(version=version(entry))

    def _drop(self, key):
        del self.entries[key], self.index[self._place(key)]

    def _delete(self, delete, changes):
        if self._conflicts(delete):
            return pb.Outcome(status=OTHER_VERSION)

        if delete.key not in self.entries:
            return pb.Outcome(status=NO_KEY)

        self._drop(delete.key)
        changes[delete.key] = pb.Change(type=DELETED)

        return pb.Outcome()

    def _delete_range(self, span, changes):
        for key in self.keys(span.start, span.end):
            self._drop(key)

        changes[span.start] = pb.Change(type=RANGE_DELETED, end=span.end)

        return pb.Outcome()

    def _goes_with_session(self, key):
        """Oxia finds them by a range that suits the hierarchical order."""
        return (self.order('session/' + quote(key, safe='$&+=:@'))
                < self.order('session//'))

    def _commit(self, now, changes):
        self.offset += 1
        self.history.append(pb.Notifications(
            notifications=[pb.Notification(key=key, change=changes[key])
                           for key in sorted(changes)],
            **nonzero(shard=self.number, offset=self.offset, timestamp=now)))

    def batches(self, after):
        return self.history[
            bisect.bisect_right(self.history, after, key=lambda b: b.offset):]

    def trim(self, before):
        del self.history[:bisect.bisect_left(self.history, before,
                                             key=lambda b: b.timestamp)]

    def beat(self, session):
        self.deadlines[session] = time.monotonic() + self.timeouts[session]

    # What follows is logged, and gives the same when the log is replayed.

    def write(self, now, packed):
        request, changes = pb.WriteRequest.FromString(packed), {}

        reply = pb.Written(
            puts=[self._put(put, now, changes) for put in request.puts],
            deletes=[self._delete(key, changes) for key in request.deletes],
            ranges=[self._delete_range(r, changes) for r in request.ranges])

        self._commit(now, changes)

        return reply

    def open(self, now, timeout):
        self._commit(now, {})
        self.timeouts[self.offset] = timeout / 1000
        self.beat(self.offset)

        return self.offset

    def close(self, now, session):
        changes = {}

        del self.timeouts[session], self.deadlines[session]

        for key, entry in list(self.entries.items()):
            if entry.session == session and self._goes_with_session(key):
                self._delete(pb.Delete(key=key), changes)

        self._commit(now, changes)
