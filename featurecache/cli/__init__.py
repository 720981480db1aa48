"""The `featurecache` command. Each command's module is imported only when it runs."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

_EXTRAS = {"plotly": "dashboard", "pyarrow": "data"}


def cache_size(text: str) -> int | str | None:
    from ..planning import Budget

    size = int(text) if text.isdecimal() else None if text.lower() == "none" else text
    try:
        Budget.parse(size)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return size


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def fanouts(text: str) -> list[int]:
    return [int(part) for part in text.split(",")]


def _add_reading(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("reading DATA")
    group.add_argument("--undirected", action="store_true", help="add the reverse of every edge")
    group.add_argument("--header", action=argparse.BooleanOptionalAction, help="whether an edge list has one")
    group.add_argument("--columns", nargs=2, metavar=("SOURCE", "TARGET"), help="names, or numbers from 1")
    group.add_argument("--separator", type=lambda text: text.replace(r"\t", "\t"), help=r"such as , or \t")
    group.add_argument("--comment", help="what begins a comment line; '' for nothing")
    group.add_argument(
        "--ids", choices=["integers", "names", "positions"], help="positions are not renumbered"
    )


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser("featurecache", description="A fast data loader for graph neural networks.")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    data = "a .npz file, a folder of .npy files, an OGB folder or an edge list"

    def command(name: str, job: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=job, description=f"{job[0].upper()}{job[1:]}.")

    run = command("run", "run a DGL or PyG script, unchanged, with the drop-in loaders")
    run.add_argument("--device", help="for loaders that the script gives none")
    run.add_argument(
        "--cache", type=cache_size, default=argparse.SUPPRESS, help="rows, 20%%, 4GiB, auto or none"
    )
    run.add_argument("--log", help="a folder for the dashboard's records")
    run.add_argument("-m", action="store_true", help="the script is a module's name, as in python -m")
    run.add_argument("script")
    run.add_argument("arguments", nargs=argparse.REMAINDER)

    dashboard = command("dashboard", "show what limits the runs that loaders have recorded")
    dashboard.add_argument(
        "folders", nargs="+", type=Path, metavar="FOLDER", help="that log= names, or one above"
    )
    dashboard.add_argument("--html", type=Path, metavar="FILE", help="write one file that works offline")
    dashboard.add_argument("--host", default="127.0.0.1", help="anyone who can reach it can read the page")
    dashboard.add_argument("--port", type=int, default=8050, help="0 takes a free one (default: %(default)s)")

    bench = command("bench", "time the loader with several caches, policies and samplers")
    bench.add_argument("data", nargs="?", metavar="DATA", help=f"{data} (default: a generated graph)")
    bench.add_argument("--caches", nargs="+", type=cache_size, default=[None, "5%", "20%"], metavar="SIZE")
    for name, choices in (
        ("policies", ["lru", "frequency", "lookahead"]),
        ("samplers", ["neighbor", "labor"]),
    ):
        bench.add_argument(f"--{name}", nargs="+", choices=choices, default=choices)
    bench.add_argument("--fanouts", type=fanouts, default=[15, 10, 5], help="default: 15,10,5")
    bench.add_argument("--batch-size", type=positive, default=1024, help="default: %(default)s")
    bench.add_argument("--batches", type=positive, default=40, help="timed, after half as many to warm up")
    bench.add_argument("--width", type=positive, default=128, help="floats a node, for data without x")
    bench.add_argument("--device", help="default: CUDA if there is one")
    bench.add_argument("--json", action="store_true", help="print JSON instead of a table")
    bench.add_argument("--log", type=Path, metavar="FOLDER", help="record each case for the dashboard")
    bench.add_argument("--record", type=Path, metavar="FILE.csv", help="write cache kernel calls for replay")
    _add_reading(bench)

    convert = command("convert", "write a graph as a folder that is memory-mapped")
    convert.add_argument("data", metavar="DATA", help=data)
    convert.add_argument("out", metavar="FOLDER", help="a new or empty folder")
    _add_reading(convert)

    replay = command("replay", "rerun, check and time recorded cache kernel calls")
    replay.add_argument("file", type=Path, metavar="FILE.csv")
    replay.add_argument("--device", help="default: CUDA if there is one")
    replay.add_argument(
        "--repeats", type=positive, default=10, help="timed calls a row (default: %(default)s)"
    )

    tune = command("tune", "measure kernel settings, and keep those that win on this machine")
    mode = tune.add_mutually_exclusive_group()
    mode.add_argument("--only", nargs="+", metavar="NAME", help="measure these settings or operations")
    mode.add_argument("--set", nargs="+", metavar="NAME=VALUE", help="store these without measuring")
    mode.add_argument("--show", action="store_true", help="list the settings")
    mode.add_argument("--reset", action="store_true", help="go back to the defaults")
    return top


def main(arguments: Sequence[str] | None = None) -> int:
    args = parser().parse_args(arguments)
    try:
        return import_module(f".{args.command}", __name__).main(args) or 0
    except KeyboardInterrupt:
        return 130
    except ModuleNotFoundError as error:
        if (extra := _EXTRAS.get(str(error.name).partition(".")[0])) is None:
            raise
        message = f"this needs {error.name}: install featurecache with its [{extra}] extra"
    except (ValueError, TypeError, OSError, MemoryError) as error:
        message = str(error)
    print(f"featurecache {args.command}: {message}", file=sys.stderr)
    return 1
