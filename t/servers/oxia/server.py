"""A scripted Oxia, with the arguments of "oxia standalone" and a few more.

With --node it is a cluster in one process.  The method Script takes the orders
of the class Orders.
"""

import argparse
import json
import os
import pickle
import re
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import grpc
from grpc import StatusCode as Code

import shard as storage
from protocol import (CHANNEL, METHODS, OLD_SERVICE, SERVICE, contents,
                      nonzero, pb)

MESSAGE_BYTES = 2 << 20
SCAN_RECORDS = 1000


class Refusal(Exception):
    """Takes a status code and a message."""


def milliseconds():
    return int(time.time() * 1000)


def in_messages(items, size, most=None):
    """An empty reply has no message at all."""
    run, total = [], 0

    for item in items:
        run.append(item)
        total += size(item)

        if total >= MESSAGE_BYTES or len(run) == most:
            yield run
            run, total = [], 0

    if run:
        yield run


class Cluster:
    """All is guarded by "changed"."""

    def __init__(self, options):
        self.options = options
        self.changed = threading.Condition()
        self.calls = Counter()
        self.held = set()
        self.waiting = Counter()
        self.refused = {}
        self.listeners = {}
        self.shards = {}
        self.spaces = {}
        self.edition = 0
        self.aborted = None

        for name in ['default', *options.namespace]:
            self._create(name)

        self.publish()
        self._recover()

    def _create(self, name):
        count, size = self.options.shards, 2 ** 32 // self.options.shards
        self.spaces[name] = []

        for i in range(count):
            last = (i + 1) * size - 1 if i < count - 1 else 2 ** 32 - 1
            shard = storage.Shard(len(self.shards), (i * size, last),
                                  getattr(storage, self.options.key_sorting))

            shard.lead(i % max(len(self.options.node), 1))
            self.shards[shard.number] = shard
            self.spaces[name].append(shard.number)

    def _recover(self):
        os.makedirs(self.options.data_dir, exist_ok=True)
        self.log = open(self.options.data_dir + '/log', 'a+b', buffering=0)
        self.log.seek(0)

        while True:
            whole = self.log.tell()

            try:
                number, name, *arguments = pickle.load(self.log)
            except (EOFError, pickle.UnpicklingError):
                self.log.truncate(whole)
                return

            getattr(self.shards[number], name)(*arguments)

    def commit(self, shard, name, argument):
        now = milliseconds()

        self.log.write(pickle.dumps((shard.number, name, now, argument)))
        self.changed.notify_all()

        return getattr(shard, name)(now, argument)

    def publish(self):
        """Clients hear of a change only with this."""
        self.edition += 1
        self.assigned = {
            name: [(n, self.shards[n].node, self.shards[n].hashes)
                   for n in numbers]
            for name, numbers in self.spaces.items()}

    def age(self):
        retention = self.options.notifications_retention_time

        for shard in self.shards.values():
            shard.trim(milliseconds() - retention)

            for session, deadline in list(shard.deadlines.items()):
                if deadline <= time.monotonic() and shard.node is not None:
                    self.commit(shard, 'close', session)


class Orders:
    def __init__(self, cluster):
        self.cluster = cluster

    def lead(self, shard, node):
        """None leaves the shard without a leader."""
        self.cluster.shards[shard].lead(node)

    def publish(self):
        self.cluster.publish()

    def cut_off(self):
        """Publishes, but ends the streams as if they had been too slow."""
        self.cluster.publish()
        self.cluster.aborted = self.cluster.edition

    def split(self, number):
        """It does not outlast a restart."""
        shards, first = self.cluster.shards, max(self.cluster.shards) + 1
        parent = shards.pop(number)
        low, high = parent.hashes
        middle = (low + high) // 2

        shards[first] = parent.child(first, (low, middle))
        shards[first + 1] = parent.child(first + 1, (middle + 1, high))
        parent.lead(None)

        for numbers in self.cluster.spaces.values():
            if number in numbers:
                numbers.remove(number)
                numbers += [first, first + 1]

        self.cluster.publish()

    def stop_node(self, node):
        self.cluster.listeners[node].stop(0)

    def hold(self, *methods):
        """Calls of these wait, until an order no longer names them."""
        self.cluster.held = set(methods)

    def refuse(self, method, code, message):
        """Without a code, the method works again."""
        self.cluster.refused[method] = code and (Code[code], message)

    def waiting(self, method):
        return self.cluster.waiting[method]

    def calls(self, method):
        return self.cluster.calls[method]


class Call:
    """Each of Oxia's methods runs with the lock, but is sent without it."""

    def __init__(self, cluster, node, context):
        self.cluster, self.node, self.context = cluster, node, context

        # grpcio has no public way to ":authority".
        self.authority = context._rpc_event.call_details.host.decode()

    def run(self, name, request):
        cluster = self.cluster

        with cluster.changed:
            try:
                if name != 'Script':
                    self._admit(name)

                return getattr(self, name)(request)

            except Refusal as refusal:
                return self.context.abort(*refusal.args)

    def _admit(self, name):
        cluster, options = self.cluster, self.cluster.options
        token = dict(self.context.invocation_metadata()).get('authorization')

        if options.token and token != 'Bearer ' + options.token:
            raise Refusal(Code.UNAUTHENTICATED,
                          'malformed token' if token else 'empty token')

        if not re.fullmatch(r'[^/?#]+:\d+', self.authority):
            raise Refusal(Code.INVALID_ARGUMENT, 'oxia: invalid authority')

        if options.node and self.authority not in options.known:
            raise Refusal(Code.PERMISSION_DENIED,
                          f'oxia: unexpected authority "{self.authority}"')

        cluster.calls[name] += 1
        cluster.waiting[name] += 1
        active = self._wait(lambda: name not in cluster.held)
        cluster.waiting[name] -= 1

        if not active:
            raise Refusal(Code.CANCELLED, 'context canceled')

        if cluster.refused.get(name):
            raise Refusal(*cluster.refused[name])

    def _wait(self, condition):
        with self.cluster.changed:
            while self.context.is_active() and not condition():
                self.cluster.changed.wait(1)

        return self.context.is_active()

    def _shard(self, request, required=False):
        if required and not request.HasField('shard'):
            raise Refusal(Code.INVALID_ARGUMENT, 'shard id is required')

        shard = self.cluster.shards.get(request.shard)

        if shard is None or shard.node != self.node:
            raise Refusal(Code.ABORTED, 'oxia: node is not leader')

        return shard

    def _session(self, request):
        shard = self._shard(request)

        if request.session not in shard.timeouts:
            raise Refusal(Code.NOT_FOUND, 'oxia: session not found')

        return shard

    def _leader(self, node):
        if node is None:
            return ''

        nodes = self.cluster.options.node

        return nodes[node][1] if nodes else self.authority

    def GetShardAssignments(self, request):
        name = request.namespace or 'default'

        if name not in self.cluster.spaces:
            raise Refusal(Code.NOT_FOUND, 'oxia: namespace not found')

        return self._assignments(name)

    def _assignments(self, name):
        sent = None

        while self._wait(lambda: self.cluster.edition != sent):
            with self.cluster.changed:
                if sent and self.cluster.edition == self.cluster.aborted:
                    self.context.abort(Code.ABORTED,
                                       'oxia: operation was aborted')

                sent, shards = self.cluster.edition, self.cluster.assigned

            yield pb.Assignments(namespaces={name: pb.Shards(router=1, shards=[
                pb.Assignment(hashes=pb.Hashes(**nonzero(min=low, max=high)),
                              **nonzero(shard=n, leader=self._leader(node)))
                for n, node, (low, high) in reversed(shards[name])])})

    def Read(self, request):
        shard = self._shard(request, required=True)
        comparisons = self.cluster.options.comparisons

        for get in request.gets:
            if get.comparison and comparisons == 'refused':
                raise Refusal(Code.UNIMPLEMENTED, 'no comparisons')

            if comparisons == 'ignored':
                get.ClearField('comparison')

        records = [shard.get(get) for get in request.gets]

        return (pb.Records(records=run)
                for run in in_messages(records, lambda r: len(r.value)))

    def List(self, request):
        shard = self._shard(request, required=True)
        keys = shard.keys(request.start, request.end)

        return (pb.Keys(keys=run) for run in in_messages(keys, len))

    def RangeScan(self, request):
        shard = self._shard(request, required=True)
        records = [shard.record(key, True, True)
                   for key in shard.keys(request.start, request.end)]

        return (pb.Records(records=run) for run in
                in_messages(records, lambda r: len(r.value), SCAN_RECORDS))

    def GetNotifications(self, request):
        shard = self._shard(request)
        after = storage.optional(request, 'after')

        return self._notifications(shard, shard.term, after, shard.offset)

    def _notifications(self, shard, term, after, offset):
        if after is None:
            after = offset
            yield pb.Notifications(**nonzero(shard=shard.number, offset=after))

        while self._wait(lambda: shard.term != term or shard.batches(after)):
            with self.cluster.changed:
                resigned, batches = shard.term != term, shard.batches(after)

            if resigned:
                self.context.abort(Code.UNAVAILABLE,
                                   'oxia: resource unavailable')

            for batch in batches:
                after = batch.offset
                yield batch

    def Write(self, request):
        return self.cluster.commit(self._shard(request, required=True),
                                   'write', request.SerializeToString())

    def CreateSession(self, request):
        shard = self._shard(request)

        if not 2000 <= request.timeout <= 300000:
            raise Refusal(Code.INVALID_ARGUMENT,
                          'oxia: invalid session timeout')

        session = self.cluster.commit(shard, 'open', request.timeout)

        return pb.Opened(**nonzero(session=session))

    def KeepAlive(self, request):
        self._session(request).beat(request.session)

        return pb.Empty()

    def CloseSession(self, request):
        self.cluster.commit(self._session(request), 'close', request.session)

        return pb.Empty()

    def Script(self, request):
        name, *arguments = json.loads(request.json)
        answer = getattr(Orders(self.cluster), name)(*arguments)

        self.cluster.changed.notify_all()

        return pb.Script(json=json.dumps(answer))


def handler(cluster, node, name):
    request, reply, stream = METHODS[name]
    kind = (grpc.unary_stream_rpc_method_handler if stream
            else grpc.unary_unary_rpc_method_handler)

    return kind(lambda message, context:
                Call(cluster, node, context).run(name, message),
                request.FromString, reply.SerializeToString)


def listen(cluster, node, address):
    options = cluster.options
    methods = {name: handler(cluster, node, name) for name in METHODS}
    health = {'Check': grpc.unary_unary_rpc_method_handler(
        lambda request, context: b'\x08\x01')}

    server = grpc.server(
        ThreadPoolExecutor(1000),
        [grpc.method_handlers_generic_handler(*service) for service in (
            (SERVICE, methods), (OLD_SERVICE, methods),
            ('grpc.health.v1.Health', health))],
        options=[*CHANNEL, ('grpc.keepalive_permit_without_calls', 1),
                 ('grpc.http2.min_ping_interval_without_data_ms', 5000)])

    if options.tls:
        certificate, key, *ca = map(contents, options.tls)
        server.add_secure_port(address, grpc.ssl_server_credentials(
            [(key, certificate)], *ca, require_client_auth=bool(ca)))
    else:
        server.add_insecure_port(address)

    server.start()
    cluster.listeners[node] = server


def duration(text):
    return int(text[:-1]) * {'s': 1000, 'm': 60000, 'h': 3600000}[text[-1]]


def arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument

    add('mode', choices=['standalone'])
    add('-p', dest='public', required=True)
    add('-m', dest='metrics')
    add('-s', dest='shards', type=int, default=1)
    add('--data-dir', required=True)
    add('--wal-dir')
    add('--key-sorting', choices=['hierarchical', 'natural'],
        default='hierarchical')
    add('--notifications-retention-time', type=duration, default='1h')

    add('--node', nargs=2, action='append', default=[],
        metavar=('LISTEN', 'ADVERTISE'))
    add('--namespace', action='append', default=[])
    add('--comparisons', choices=['ignored', 'refused'])
    add('--token')
    add('--tls', nargs='+', metavar='CERTIFICATE KEY [CLIENTS_CA]')

    options = parser.parse_args()
    options.known = {address for node in options.node for address in node}

    return options


def main():
    cluster = Cluster(arguments())
    options = cluster.options

    with cluster.changed:
        for node, (address, _) in enumerate(options.node
                                            or [(options.public, None)]):
            listen(cluster, node, address)

    while True:
        time.sleep(0.05)

        with cluster.changed:
            cluster.age()


if __name__ == '__main__':
    main()
