"""Runs the cases of one job in a worker, and decides their outcomes.

Each kind of case in `check_registry` has one module or subpackage here. `run_job` is the entry point.
"""
