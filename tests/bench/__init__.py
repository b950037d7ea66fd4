"""The benchmarks. A module here with a `measure(bench)` that yields `Result`s is one of them."""
