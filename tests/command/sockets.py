"""Runs on node0, and checks names, interfaces and sockets against helpers on other hosts."""

import errno
import fcntl
import os
import select
import socket
import subprocess
import sys
import unittest

SIOCGIFADDR = 0x8915
NODE0, NODE1 = socket.gethostbyname("node0"), socket.gethostbyname("node1")


def run_on(host: str, code: str) -> str:
    command = ["fauxband", "on", host, sys.executable, "-S", "-c", "from socket import *\n" + code]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def has_ipv6() -> bool:
    try:
        socket.socket(socket.AF_INET6).close()
    except OSError:
        return False
    return True


class Names(unittest.TestCase):
    def test_each_host_has_its_own_loopback_address(self) -> None:
        addresses = {socket.gethostbyname(f"node{n}") for n in range(4)}
        self.assertEqual(len(addresses - {"127.0.0.1"}), 4)
        self.assertTrue(all(address.startswith("127.") for address in addresses))

    def test_names_resolve_both_ways(self) -> None:
        self.assertEqual(socket.gethostbyaddr(NODE1), ("node1", [], [NODE1]))
        self.assertEqual(socket.gethostbyname_ex("NODE1"), ("node1", [], [NODE1]))
        self.assertEqual(socket.getnameinfo((NODE1, 7), socket.NI_NUMERICSERV), ("node1", "7"))
        self.assertEqual(socket.getnameinfo((NODE1, 7), socket.NI_NUMERICHOST)[0], NODE1)
        found = socket.getaddrinfo("node1", 7, type=socket.SOCK_STREAM, flags=socket.AI_CANONNAME | socket.AI_ADDRCONFIG)
        self.assertEqual([entry[3:] for entry in found], [("node1", (NODE1, 7))])
        self.assertRaises(socket.gaierror, socket.getaddrinfo, "node1", 7, flags=socket.AI_NUMERICHOST)

    def test_interfaces_are_the_hosts(self) -> None:
        self.assertEqual(socket.if_nameindex(), [(1, "lo"), (2, "ib0")])
        self.assertEqual((socket.if_nametoindex("ib0"), socket.if_indextoname(2)), (2, "ib0"))
        self.assertRaises(OSError, socket.if_nametoindex, "eth0")
        self.assertEqual(sorted(os.listdir("/sys/class/net")), ["ib0", "lo"])
        with socket.socket() as probe:
            self.assertEqual(socket.inet_ntoa(fcntl.ioctl(probe, SIOCGIFADDR, b"ib0".ljust(40, b"\0"))[20:24]), NODE0)


class Sockets(unittest.TestCase):
    def assert_reaches(self, server: socket.socket, address: tuple[str, int]) -> None:
        """By a blocking connect, and by one that does not block."""
        for timeout in None, 30:
            with socket.create_connection(address, timeout) as client, server.accept()[0] as accepted:
                client.sendall(b"x")
                self.assertEqual(accepted.recv(1), b"x")

    def test_a_wildcard_means_this_host_and_connections_leave_from_theirs(self) -> None:
        with socket.create_server(("", 7100)) as server:
            run_on("node1", "own = create_server(('', 7100)); create_connection(('node0', 7100))")
            accepted, peer = server.accept()
            accepted.close()
            self.assertEqual(peer[0], NODE1)
            self.assertRaises(ConnectionRefusedError, socket.create_connection, ("node2", 7100))

    def test_localhost_is_this_host(self) -> None:
        for address in ("", 7101), ("127.0.0.1", 7102):
            with socket.create_server(address) as server:
                self.assert_reaches(server, ("127.0.0.1", address[1]))
                seen = run_on("node1", f"print(socket().connect_ex(('127.0.0.1', {address[1]})))")
                self.assertEqual(int(seen), errno.ECONNREFUSED)

    def test_a_server_on_localhost_is_private_and_looks_it(self) -> None:
        with socket.create_server(("127.0.0.1", 7103)) as server, socket.create_connection(("127.0.0.1", 7103)) as client:
            self.assertEqual({server.getsockname(), client.getpeername()}, {("127.0.0.1", 7103)})
            self.assertRaises(ConnectionRefusedError, socket.create_connection, ("node0", 7103))

    def test_localhost_falls_back_to_the_real_loopback(self) -> None:
        with socket.create_server(("127.0.0.1", 0)) as server:
            self.assert_reaches(server, server.getsockname())

    def test_a_refusal_reaches_a_caller_that_asks_again(self) -> None:
        with socket.socket() as closed, socket.socket() as client:
            closed.bind(("127.0.0.1", 0))
            client.setblocking(False)
            self.assertEqual(client.connect_ex(closed.getsockname()), errno.EINPROGRESS)
            select.select([], [client], [])
            self.assertEqual(client.connect_ex(closed.getsockname()), errno.ECONNREFUSED)

    def test_another_hosts_address_cannot_be_bound(self) -> None:
        with socket.socket() as server, self.assertRaises(OSError) as caught:
            server.bind((NODE1, 0))
        self.assertEqual(caught.exception.errno, errno.EADDRNOTAVAIL)

    def test_a_listener_that_never_bound_is_on_this_host(self) -> None:
        with socket.socket() as server:
            server.listen()
            self.assertEqual(server.getsockname()[0], NODE0)

    def test_datagrams(self) -> None:
        with socket.socket(type=socket.SOCK_DGRAM) as server, socket.socket(type=socket.SOCK_DGRAM) as client:
            server.bind(("", 7104))
            run_on("node1", "socket(type=SOCK_DGRAM).sendto(b'far', ('node0', 7104))")
            data, peer = server.recvfrom(9)
            self.assertEqual((data, peer[0]), (b"far", NODE1))
            client.sendmsg([b"near"], [], 0, ("127.0.0.1", 7104))
            self.assertEqual(server.recv(9), b"near")

    @unittest.skipUnless(has_ipv6(), "the machine has no IPv6")
    def test_an_ipv6_wildcard_means_this_host(self) -> None:
        with socket.create_server(("::", 7105), family=socket.AF_INET6, dualstack_ipv6=True) as server:
            for name in "node0", "127.0.0.1", "::1":
                self.assert_reaches(server, (name, 7105))
            self.assertRaises(ConnectionRefusedError, socket.create_connection, ("node1", 7105))

    @unittest.skipUnless(has_ipv6(), "the machine has no IPv6")
    def test_both_families_can_have_one_port(self) -> None:
        for port, name4, name6 in (7106, "", "::"), (7107, "127.0.0.1", "::1"):
            with socket.create_server((name4, port)) as four, socket.create_server((name6, port), family=socket.AF_INET6) as six:
                self.assertEqual(six.getsockname()[0], name6)
                self.assert_reaches(four, ("127.0.0.1", port))
                self.assert_reaches(six, ("::1", port))


unittest.main()
