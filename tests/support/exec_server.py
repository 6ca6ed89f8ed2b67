"""A kubelet's /exec route, in the WebSocket protocol v5.channel.k8s.io, served by `runc exec`."""

import base64
import contextlib
import hashlib
import http.server
import json
import os
import secrets
import select
import ssl
import subprocess
import urllib.parse
from concurrent.futures import ThreadPoolExecutor

WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
MORE, BINARY, CLOSE, PING, PONG = 0, 2, 8, 9, 10
STDIN, STDOUT, STDERR, STATUS, END_OF_STREAM = 0, 1, 2, 3, 255


class Exec(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    rbufsize = 0

    def log_message(self, *_):
        pass

    def receive(self, size):
        data = b""
        while len(data) < size:
            if not (part := self.connection.recv(size - len(data))):
                raise ConnectionResetError
            data += part
        return data

    def read_frame(self):
        first, second = self.receive(2)
        size = second & 127
        if size >= 126:
            size = int.from_bytes(self.receive(2 if size == 126 else 8), "big")
        mask = int.from_bytes((self.receive(4) * (size // 4 + 1))[:size], "big")
        return first & 15, (int.from_bytes(self.receive(size), "big") ^ mask).to_bytes(size, "big")

    def send_frame(self, kind, data):
        size = bytes([len(data)]) if len(data) < 126 else b"\x7e" + len(data).to_bytes(2, "big")
        self.connection.sendall(bytes([128 | kind]) + size + data)

    def take_frame(self, to_stdin, stdin):
        kind, data = self.read_frame()
        if kind == PING:
            self.send_frame(PONG, data)
        elif kind == CLOSE:
            raise ConnectionResetError
        elif kind == BINARY and data == bytes([END_OF_STREAM, STDIN]):
            to_stdin.submit(stdin.close)
        elif kind in (BINARY, MORE):
            to_stdin.submit(lambda: (stdin.write(data[kind == BINARY :]), stdin.flush()))

    def relay(self, process, to_stdin):
        channels = {process.stdout: STDOUT, process.stderr: STDERR}
        allowed = self.server.cut_after
        while channels:
            ready = [self.connection] * bool(self.connection.pending())
            for source in ready or select.select([self.connection, *channels], [], [])[0]:
                if source is self.connection:
                    self.take_frame(to_stdin, process.stdin)
                elif data := os.read(source.fileno(), 32768):
                    if allowed is not None and channels[source] == STDOUT:
                        data, allowed = data[:allowed], max(allowed - len(data), 0)
                    self.send_frame(BINARY, bytes([channels[source]]) + data)
                else:
                    del channels[source]

    def report(self, code, log):
        if code == 255 and log.exists() and log.read_text():
            why = json.loads(log.read_text().splitlines()[-1])["msg"]
            status = {"status": "Failure", "message": f"OCI runtime exec failed: {why}"}
        elif code:
            causes = [{"reason": "ExitCode", "message": str(code)}]
            status = {"status": "Failure", "reason": "NonZeroExitCode"}
            status["details"] = {"causes": causes}
        else:
            status = {"status": "Success"}
        self.send_frame(BINARY, bytes([STATUS]) + json.dumps(status).encode())
        self.send_frame(CLOSE, (1000).to_bytes(2, "big"))
        while self.read_frame()[0] != CLOSE:
            pass

    def do_GET(self):
        url = urllib.parse.urlsplit(self.path)
        query = urllib.parse.parse_qs(url.query, keep_blank_values=True)
        container = self.server.containers[tuple(url.path.split("/")[2:])]
        self.server.longest_url = max(self.server.longest_url, len(self.path))
        digest = hashlib.sha1((self.headers["Sec-WebSocket-Key"] + WEBSOCKET_GUID).encode())
        self.send_response(101)
        self.send_header("Upgrade", "websocket")
        self.send_header("Connection", "Upgrade")
        self.send_header("Sec-WebSocket-Accept", base64.b64encode(digest.digest()).decode())
        self.send_header("Sec-WebSocket-Protocol", "v5.channel.k8s.io")
        self.end_headers()
        self.close_connection = True

        log = container.bundle / f"exec-{secrets.token_hex(4)}.log"
        command = [*container.node.runc, "--log", log, "--log-format=json", "exec", container.id]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        process = subprocess.Popen([*command, *query["command"]], **pipes)
        # As with containerd, a lost connection only closes the command's input.
        with ThreadPoolExecutor(1) as to_stdin, contextlib.suppress(OSError):
            try:
                if "input" not in query:
                    to_stdin.submit(process.stdin.close)
                self.relay(process, to_stdin)
            finally:
                to_stdin.submit(process.stdin.close)
            self.report(process.wait(), log)
        process.stdout.read()
        process.wait()


class ExecServer(http.server.ThreadingHTTPServer):
    """`containers` has each by namespace, pod and name. `cut_after` limits a command's output."""

    def __init__(self, containers, certificate, key):
        super().__init__(("127.0.0.1", 0), Exec)
        self.containers, self.cut_after, self.longest_url = containers, None, 0
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate, key)
        self.socket = tls.wrap_socket(self.socket, server_side=True)
