"""`featurecache dashboard`."""

import json
import sys
from argparse import Namespace

from ..monitor.page import Server, page, snapshot


def main(args: Namespace) -> int:
    if args.html:
        found = json.loads(data := snapshot(args.folders))
        for problem in found["problems"]:
            print(problem, file=sys.stderr)
        if not found["runs"]:
            raise ValueError(f"no batches are recorded in {args.folders[0]}: give a loader log=")
        args.html.write_text(page(data), "utf-8")
        for run in found["runs"]:
            print(f"{run['name']}: {run['headline']}", *run["advice"], sep="\n  ")
        return bool(found["problems"])
    if not 0 <= args.port < 2**16:
        raise ValueError(f"--port is {args.port}, but must be from 0 to 65535")
    with Server(args.folders, args.host, args.port) as server:
        print(f"http://{args.host}:{server.server_port}/", flush=True)
        server.serve_forever()
    return 0
