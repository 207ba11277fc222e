"""Lets Perl use an Oxia, scripted or real.

A POST has a JSON array: the name of a method of Client, and its arguments.
The one argument of the program is JSON too, with Client's settings.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc

from protocol import CHANNEL, METHODS, SERVICE, contents, key_hash, pb


class Client:
    """A session is "SHARD:ID"."""

    def __init__(self, settings):
        self.settings = settings
        self.channels = {}

    def _channel(self, address):
        # The network that a test breaks lies between nginx and the server.
        address = self.settings['direct'].get(address, address)
        options = [*CHANNEL, ('grpc.use_local_subchannel_pool', 1)]
        tls = self.settings.get('tls')

        if address in self.channels:
            return self.channels[address]

        return self.channels.setdefault(address, grpc.secure_channel(
            address, grpc.ssl_channel_credentials(*map(contents, tls)), options
        ) if tls else grpc.insecure_channel(address, options))

    def _call(self, address, name, request):
        _, reply, stream = METHODS[name]
        channel, token = self._channel(address), self.settings.get('token')
        kind = channel.unary_stream if stream else channel.unary_unary

        method = kind(f'/{SERVICE}/{name}', type(request).SerializeToString,
                      reply.FromString)

        return method(request, timeout=30, metadata=[
            ('authorization', 'Bearer ' + token)] if token else None)

    def _shards(self):
        name = self.settings.get('namespace', 'default')
        stream = self._call(self.settings['address'], 'GetShardAssignments',
                            pb.AssignmentsRequest(namespace=name))
        shards = next(stream).namespaces[name].shards

        stream.cancel()

        return shards

    def _to(self, shard, name, **fields):
        return self._call(shard.leader, name,
                          METHODS[name][0](shard=shard.shard, **fields))

    def _route(self, key, shards=None):
        return next(s for s in shards or self._shards()
                    if s.hashes.min <= key_hash(key) <= s.hashes.max)

    def _of(self, session):
        number, session = map(int, session.split(':'))

        return next(s for s in self._shards() if s.shard == number), session

    def ready(self):
        """A channel that has failed would pause before it tries again."""
        self.channels = {}

        return [list(self._to(shard, 'Read', gets=[pb.Get(key='/')]))
                for shard in self._shards()] and True

    def use(self, namespace):
        self.settings['namespace'] = namespace

    def shard_of(self, key):
        return self._route(key).shard

    def put(self, key, value, options):
        """Options: session, partition, identity, times (of the value)."""
        put = pb.Put(key=key, value=value.encode() * options.get('times', 1),
                     partition=options.get('partition'),
                     identity=options.get('identity'))
        shard = self._route(put.partition or key)

        if options.get('session'):
            shard, put.session = self._of(options['session'])

        return self._to(shard, 'Write', puts=[put]).puts[0].status

    def put_many(self, pairs):
        shards = self._shards()

        for shard in shards:
            self._to(shard, 'Write', puts=[
                pb.Put(key=key, value=value.encode())
                for key, value in pairs.items()
                if self._route(key, shards).shard == shard.shard])

    def get(self, key):
        """None if there is no such key in the shard of its hash."""
        reply, = self._to(self._route(key), 'Read',
                          gets=[pb.Get(key=key, with_value=True)])
        record, = reply.records

        return None if record.status else record.value.decode()

    def delete(self, key, partition=None):
        self._to(self._route(partition or key), 'Write',
                 deletes=[pb.Delete(key=key)])

    def delete_range(self, start, end):
        for shard in self._shards():
            self._to(shard, 'Write',
                     ranges=[pb.DeleteRange(start=start, end=end)])

    def scan(self, start, end):
        return {
            record.key: {
                'value': record.value.decode(),
                'session': record.version.HasField('session')
                and f'{shard.shard}:{record.version.session}' or 0}
            for shard in self._shards()
            for reply in self._to(shard, 'RangeScan', start=start, end=end)
            for record in reply.records}

    def open(self, key, timeout):
        """A session in the shard of that key."""
        shard = self._route(key)
        reply = self._to(shard, 'CreateSession', timeout=timeout)

        return f'{shard.shard}:{reply.session}'

    def renew(self, session):
        shard, session = self._of(session)
        self._to(shard, 'KeepAlive', session=session)

    def close(self, session):
        shard, session = self._of(session)
        self._to(shard, 'CloseSession', session=session)

    def raw(self, name, fields, count):
        """Up to so many messages of a stream, as text."""
        stream = self._call(self.settings['address'], name,
                            METHODS[name][0](**fields))
        texts = [' '.join(str(reply).split())
                 for _, reply in zip(range(count), stream)]

        stream.cancel()

        return texts

    def script(self, *order):
        return json.loads(self._call(self.settings['address'], 'Script',
                                     pb.Script(json=json.dumps(order))).json)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        name, *arguments = json.loads(
            self.rfile.read(int(self.headers['Content-Length'])))

        try:
            status, body = 200, [getattr(self.server.client, name)(*arguments)]
        except grpc.RpcError as error:
            status, body = 502, [error.code().name, error.details()]

        body = json.dumps(body).encode()

        self.send_response(status)
        self.send_header('Content-Length', len(body))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


def main():
    settings = json.loads(sys.argv[1])
    server = ThreadingHTTPServer(('127.0.0.1', settings['port']), Handler)

    server.client = Client(settings)
    server.serve_forever()


if __name__ == '__main__':
    main()
