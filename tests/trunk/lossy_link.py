"""lossy_link.py INTERFACE INTERFACE: passes frames between the two, and prints a line for each that it drops.

That is one in a hundred, or all while there is a file ./cut.
"""

import os
import random
import select
import socket
import sys

ETH_P_ALL = 3
SO_RCVBUFFORCE = 33


def attach(interface: str) -> socket.socket:
    end = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
    end.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 8 << 20)
    end.bind((interface, ETH_P_ALL))
    return end


near, far = attach(sys.argv[1]), attach(sys.argv[2])
draws = random.Random(1)
while True:
    for ready in select.select([near, far], [], [])[0]:
        frame = ready.recv(2048)
        if draws.random() < 0.01 or os.path.exists("cut"):
            print("dropped", flush=True)
        else:
            (far if ready is near else near).send(frame)
