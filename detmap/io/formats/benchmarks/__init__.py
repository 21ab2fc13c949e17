"""The files of benchmarks, as they distribute them."""
