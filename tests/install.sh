#!/usr/bin/env bash
# Install into a clean environment outside the checkout, and run the main job from a folder with a samplers.py.
# Usage: tests/install.sh wheel|git PYTHON [REQUIREMENT...]
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"$2" -m venv "$work/env"
bin=$work/env/bin
if [ "$1" = wheel ]; then
  mkdir "$work/source"
  tar -C "$root" --exclude __pycache__ -c featurecache samplers pyproject.toml README.md | tar -C "$work/source" -x
  "$bin/pip" wheel -q --no-deps -w "$work" "$work/source"
  package="$(echo "$work"/featurecache-*-py3-none-any.whl)[dashboard,data]"
else
  package="featurecache[dashboard,data] @ git+file://$root"
fi
"$bin/pip" install -q "$package" "${@:3}"

mkdir "$work/project"
cd "$work/project"
echo 'raise SystemExit("the project'"'"'s own samplers.py was imported")' > samplers.py
cp "$root/examples/train_sage.py" .
"$bin/python" train_sage.py --epochs 1 2> errors.txt || { cat errors.txt; exit 1; }
printf 'from,to\n1,2\n2,3\n3,1\n' > edges.csv
"$bin/featurecache" convert edges.csv graph
"$bin/featurecache" bench graph --batches 2 --caches 2 --policies lru --samplers neighbor --log runs
"$bin/featurecache" dashboard runs --html page.html
"$bin/python" -c 'import sys, numba, numpy, torch, featurecache.monitor as m; assert m.GRAFANA.exists()
print("passed on Python", sys.version.split()[0], *(f"{p.__name__} {p.__version__}" for p in (torch, numpy, numba)))'
