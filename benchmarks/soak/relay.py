"""The network between the GAHP's Slurm commands and the controller, which can turn slow or lose answers."""

import contextlib
import select
import socket
import socketserver
import threading
import time

CONTROLLER = ("127.0.0.1", 6817)
PORT = 6816


class Relay(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 256

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", PORT), _Connection)
        self.delay = 0.0
        self.loses_answers = False
        threading.Thread(target=self.serve_forever, daemon=True).start()

    @contextlib.contextmanager
    def refusing(self):
        """While the controller is down, a client must find nobody there, and not a relay that hangs up."""
        self.shutdown()
        self.socket.shutdown(socket.SHUT_RD)
        try:
            yield
        finally:
            self.server_activate()
            threading.Thread(target=self.serve_forever, daemon=True).start()


class _Connection(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        time.sleep(self.server.delay)
        with contextlib.suppress(OSError), socket.create_connection(CONTROLLER) as controller:
            other_end = {self.request: controller, controller: self.request}
            while True:
                source = select.select(list(other_end), [], [])[0][0]
                data = source.recv(1 << 16)
                if not data or (source is controller and self.server.loses_answers):
                    return
                other_end[source].sendall(data)
