//! Real servers on free loopback ports, for tests and the benchmark.
