"""The benchmark: a workload, the contenders, and what is measured."""
