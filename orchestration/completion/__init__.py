"""Ending runs: their output and results, and the retries and chains that follow."""
