"""What tests, benchmarks and the demo use to drive a site. docs/contributing.md gives the tour."""
