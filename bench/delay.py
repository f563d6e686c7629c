"""python -m bench.delay PORT SERVER_PORT SECONDS: a loopback relay that delays every round trip."""

import select
import socket
import sys
import time
from collections import deque
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from tests.support.servers import running

SECONDS = 0.02


def relaying(port: int, server_port: int, log: Path) -> AbstractContextManager[object]:
    return running(
        [sys.executable, "-m", "bench.delay", str(port), str(server_port), str(SECONDS)], port, log
    )


def relay(port: int, server_port: int, delay: float) -> None:
    listener = socket.create_server(("127.0.0.1", port), backlog=512)
    other_end: dict[socket.socket, socket.socket] = {}
    clients: set[socket.socket] = set()
    held: deque[tuple[float, socket.socket, bytes]] = deque()

    def send(to: socket.socket, data: bytes) -> None:
        with suppress(OSError):  # its reader has gone
            to.sendall(data)

    while True:
        # select() keeps microseconds. poll() and asyncio would round every wait up to a millisecond.
        wait = max(0, held[0][0] - time.monotonic()) if held else None
        for ready in select.select([listener, *other_end], [], [], wait)[0]:
            if ready is listener:
                client, server = listener.accept()[0], socket.create_connection(("127.0.0.1", server_port))
                for end in (client, server):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                other_end |= {client: server, server: client}
                clients.add(client)
            elif ready in other_end:
                data = b""
                with suppress(OSError):
                    data = ready.recv(1 << 16)
                if not data:
                    for end in (ready, other_end[ready]):
                        del other_end[end]
                        clients.discard(end)
                        end.close()
                elif ready in clients:
                    held.append((time.monotonic() + delay, other_end[ready], data))
                else:
                    send(other_end[ready], data)
        while held and held[0][0] <= time.monotonic():
            send(*held.popleft()[1:])


if __name__ == "__main__":
    relay(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]))
