"""A TCP relay on loopback that counts what passes, and can hold up or cut large transfers."""

import contextlib
import socket
import threading
from collections import Counter

from kuntur.protocol.addresses import parse_address
from kuntur.protocol.tokens import parse_token


class Bottleneck:
    """`standing` has the connections that `allow` has brought to a stop."""

    def __init__(self, address):
        self.passed = self.connections = 0
        self._allowance, self._sizes = None, Counter()
        self.standing = set()
        self._flows = {}  # that are open, the oldest first
        self._address = parse_address(address)
        self._changed = threading.Condition()
        self._listener = socket.create_server(("127.0.0.1", 0))
        threading.Thread(target=self._accept, daemon=True).start()

    def reroute(self, token):
        address = parse_address(f"127.0.0.1:{self._listener.getsockname()[1]}")
        return parse_token(token)._replace(address=address).text()

    def allow(self, size):
        """From now on, a connection stands still once it has passed so many bytes one way."""
        with self._changed:
            self._allowance, self._sizes = size, Counter()

    def open(self, *, for_those_standing=True, then_allow=None):
        """Those left standing never move or close again, as if their packets were dropped."""
        with self._changed:
            self.allow(then_allow)
            for flow in self.standing:
                flow.is_lost = not for_those_standing
            self.standing = set()
            self._changed.notify_all()

    def cut_all_but_the_oldest(self):
        for flow in list(self._flows)[1:]:
            flow.cut()

    def close(self):
        self.open()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                try:
                    far = socket.create_connection(self._address)
                except OSError:
                    near.close()
                    continue
                self.connections += 1
                self._flows[flow := _Flow(near, far)] = None
                for ends in ((near, far), (far, near)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pump, args=[flow, *ends], daemon=True).start()

    def _pump(self, flow, source, target):
        with contextlib.suppress(OSError):
            while data := source.recv(2**16):
                with self._changed:
                    self._sizes[source] += len(data)
                    if self._allowance is not None and self._sizes[source] > self._allowance:
                        self.standing.add(flow)
                    self._changed.wait_for(lambda: flow not in self.standing and not flow.is_lost)
                    self.passed += len(data)
                target.sendall(data)
        self._flows.pop(flow, None)
        if not flow.is_lost:
            flow.cut()
        source.close()


class _Flow:
    def __init__(self, *ends):
        self.ends = ends
        self.is_lost = False

    def cut(self):
        for end in self.ends:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
