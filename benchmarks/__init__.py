"""The loader beside its peers. See docs/benchmarks.md."""
