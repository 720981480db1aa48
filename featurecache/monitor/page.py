"""The dashboard as one file, or live from a local server."""

import json
import threading
from collections.abc import Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from plotly.offline import get_plotlyjs

from .curve import Curve, curve_of
from .figures import content
from .runs import open_runs


def snapshot(folders: Sequence[Path]) -> str:
    """The logs as they are now, as JSON that is safe inside a script element."""
    problems: list[str] = []
    curves: list[Curve | None] = []
    runs = open_runs(*folders, problems=problems)
    for run in runs:
        try:
            curves.append(curve_of(run))
        except (OSError, ValueError, KeyError, TypeError) as error:
            curves.append(None)
            problems.append(f"cannot read {run.trace}: {error}")
    return json.dumps(content(runs, curves, problems)).replace("<", "\\u003c")


def page(data: str = "null") -> str:
    """Without data, the page asks its server."""
    head, middle, tail = Path(__file__).with_name("page.html").read_text("utf-8").split("/* inserted */")
    return head + get_plotlyjs() + middle + data + tail


class Server(ThreadingHTTPServer):
    def __init__(self, folders: Sequence[Path], host: str, port: int) -> None:
        self._folders, self._lock, self._known = folders, threading.Lock(), (object(), "")
        self.data()  # a bad folder fails here
        super().__init__((host, port), _Handler)

    def data(self) -> str:
        with self._lock:
            files = (path for folder in self._folders for path in folder.rglob("*.batches"))
            sizes = [(path, path.stat().st_size) for path in files]
            if sizes != self._known[0]:
                self._known = sizes, snapshot(self._folders)
            return self._known[1]


class _Handler(BaseHTTPRequestHandler):
    server: Server

    def do_GET(self) -> None:
        # A site that points its own name at this machine must not be able to read the logs.
        name = urlsplit(f"//{self.headers.get('Host', '')}").hostname
        own = str(self.server.server_address[0])
        if ip_address(own).is_loopback and name not in ("localhost", "::1", own):
            return self.send_error(403, "Open this page as localhost")
        path = urlsplit(self.path).path
        if path not in ("/", "/data"):
            return self.send_error(404)
        try:
            body = (page() if path == "/" else self.server.data()).encode()
        except OSError:
            return self.send_error(503, "The logs cannot be read")
        self.send_response(200)
        self.send_header(
            "Content-Type", f"{'text/html' if path == '/' else 'application/json'}; charset=utf-8"
        )
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        """The page asks every two seconds, which would fill the terminal."""
