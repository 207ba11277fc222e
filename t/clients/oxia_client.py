"""Registers through Oxia's own client, and then reads through it.

Takes the server, a key and a value.  SIGUSR1 prints the values below /fleet,
and SIGTERM closes the client.
"""

import signal
import sys

import oxia


def main(server, key, value):
    signals = {signal.SIGUSR1, signal.SIGTERM}
    signal.pthread_sigmask(signal.SIG_BLOCK, signals)

    client = oxia.Client(server, session_timeout_ms=5000)
    client.put(key, value, ephemeral=True)

    while signal.sigwait(signals) == signal.SIGUSR1:
        for _, found, _ in client.range_scan('/fleet/', '/fleet//'):
            print(found.decode(), flush=True)

    client.close()


if __name__ == '__main__':
    main(*sys.argv[1:])
