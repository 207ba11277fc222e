"""A gRPC server that answers with its address, and a client for it.

grpc_shop.py serve ADDRESS FILE     is NOT_SERVING while FILE exists
grpc_shop.py call ADDRESS SERVICE   prints who answers on one connection
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc

SERVING, NOT_SERVING = b"\x08\x01", b"\x08\x02"


def serve(address, sick):
    def handler(service, method, reply):
        unary = grpc.unary_unary_rpc_method_handler(lambda *_: reply())
        return grpc.method_handlers_generic_handler(service, {method: unary})

    def health():
        return NOT_SERVING if os.path.exists(sick) else SERVING

    server = grpc.server(ThreadPoolExecutor(2), handlers=[
        handler("grpc.health.v1.Health", "Check", health),
        handler("shop.Cart", "Get", address.encode),
        handler("shop.Stock", "Get", address.encode),
    ])
    server.add_insecure_port(address)
    server.start()
    server.wait_for_termination()


def call(address, service):
    answers = set()

    with grpc.insecure_channel(address) as channel:
        get = channel.unary_unary(f"/{service}/Get")

        for _ in range(20):
            try:
                answers.add(get(b"", timeout=10).decode())
            except grpc.RpcError as error:
                answers.add(error.code().name)

    print(*sorted(answers), end="")


if __name__ == "__main__":
    {"serve": serve, "call": call}[sys.argv[1]](*sys.argv[2:])
