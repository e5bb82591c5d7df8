"""`tcp.py serve` echoes one connection. `tcp.py HOST` checks that, and that a closed port refuses."""

import os
import socket
import sys
import threading
import time

PORT = 7411


def serve() -> None:
    with socket.create_server(("", PORT)) as listener:
        connection, (address, _) = listener.accept()
    with connection:
        connection.sendall(socket.inet_aton(address))
        while data := connection.recv(1 << 16):
            connection.sendall(data)


def connect(host: str) -> socket.socket:
    for _ in range(600):
        try:
            return socket.create_connection((host, PORT), timeout=60)
        except ConnectionRefusedError:
            time.sleep(0.05)
    sys.exit("nothing listens")


def check(host: str) -> None:
    data = os.urandom(3 << 20)
    with connect(host) as connection:

        def send() -> None:
            connection.sendall(data)
            connection.shutdown(socket.SHUT_WR)

        threading.Thread(target=send).start()
        own_address = socket.inet_aton(socket.gethostbyname(socket.gethostname()))
        assert connection.getpeername() == (socket.gethostbyname(host), PORT)
        assert connection.makefile("rb").read() == own_address + data
    with socket.socket() as probe:
        assert os.strerror(probe.connect_ex((host, PORT + 1))) == "Connection refused"


if sys.argv[1] == "serve":
    serve()
else:
    check(sys.argv[1])
