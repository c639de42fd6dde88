"""GPU tests and benchmarks. See docs/development.md and docs/performance.md."""
