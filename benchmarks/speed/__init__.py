"""`make bench`: our GAHP beside stock blahpd and bare sbatch. docs/benchmarks.md gives the method."""
