"""What tests, benchmarks and the demo use to drive a site. docs/test-site.md gives the tour."""
