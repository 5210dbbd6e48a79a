"""Compares Lakehead's answers to random queries with DuckDB's, PostgreSQL's and its own.

`generate` makes tables and query trees from a seed, `engines` runs them, `verdict` judges the
answers, and `shrink` makes a failure small. `dialect` ties every exception to the manual.
"""
