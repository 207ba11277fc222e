"""Oxia's messages and methods, for the scripted server and the gateway."""

import os
import subprocess
from types import SimpleNamespace

import xxhash
from google.protobuf import descriptor_pb2, message_factory

SERVICE = 'io.oxia.proto.v1.OxiaClient'
OLD_SERVICE = 'io.streamnative.oxia.proto.OxiaClient'

CHANNEL = [('grpc.max_receive_message_length', 256 << 20),
           ('grpc.enable_http_proxy', 0)]


def _messages():
    compiled = subprocess.run(
        ['protoc-c', '--descriptor_set_out=/dev/stdout', 'oxia.proto'],
        cwd=os.path.dirname(os.path.abspath(__file__)),
        stdout=subprocess.PIPE, check=True).stdout
    files = descriptor_pb2.FileDescriptorSet.FromString(compiled).file

    return {name.removeprefix('oxia.'): message
            for name, message in message_factory.GetMessages(files).items()}


pb = SimpleNamespace(**_messages())

# The request, the reply, and whether that is a stream.
METHODS = {
    'GetShardAssignments': (pb.AssignmentsRequest, pb.Assignments, True),
    'Read': (pb.ReadRequest, pb.Records, True),
    'List': (pb.RangeRequest, pb.Keys, True),
    'RangeScan': (pb.RangeRequest, pb.Records, True),
    'GetNotifications': (pb.NotificationsRequest, pb.Notifications, True),
    'Write': (pb.WriteRequest, pb.Written, False),
    'CreateSession': (pb.OpenRequest, pb.Opened, False),
    'KeepAlive': (pb.SessionRequest, pb.Empty, False),
    'CloseSession': (pb.SessionRequest, pb.Empty, False),
    'Script': (pb.Script, pb.Script, False),
}


def nonzero(**fields):
    """Those of the fields that Oxia sends, as it has no "optional" on them."""
    return {name: value for name, value in fields.items() if value}


def key_hash(key):
    return xxhash.xxh3_64_intdigest(key.encode()) & 0xffffffff


def contents(path):
    with open(path, 'rb') as file:
        return file.read()
