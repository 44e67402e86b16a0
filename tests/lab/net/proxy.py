"""A corporate proxy: the only way to two made-up names, whose certificates come from its own authority."""

import contextlib
import socket
import tempfile
from pathlib import Path

from lab.kube import kubeconfig
from lab.net.pki import Authority
from lab.net.web import Server, cut, in_background


def pipe(source, destination):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            destination.sendall(data)
    cut(destination)


class Proxy:
    def __init__(self, directory, token, handle_api, handle_compute, errors):
        directory = Path(tempfile.mkdtemp(prefix="proxy-", dir=directory))
        authority = Authority(directory, "proxy-ca")
        key_pair = authority.issue("lab.test", hosts=["api.lab.test", "compute.lab.test"])
        self._routes = {
            "api.lab.test:6443": Server(handle_api, errors, key_pair),
            "compute.lab.test:443": Server(handle_compute, errors, key_pair),
        }
        self._server = Server(self._tunnel, errors)
        self.url = self._server.url
        self.ca_file = authority.file
        self.kubeconfig = kubeconfig.write(directory, "https://api.lab.test:6443", authority.file, {"token": token})
        self.compute_url = "https://compute.lab.test/compute/v1/"
        self.targets = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for server in [self._server, *self._routes.values()]:
            server.close()

    def _tunnel(self, request):
        request.close_connection = True
        if request.command == "CONNECT":
            self.targets.append(request.path)
        if request.command != "CONNECT" or request.path not in self._routes:
            request.reply(403, b"not a lab address\n")
            return
        with socket.create_connection(("127.0.0.1", self._routes[request.path].port)) as upstream:
            upstream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            request.start_reply(200, [])
            replies = in_background(pipe, upstream, request.connection)
            pipe(request.connection, upstream)
            replies.join()
