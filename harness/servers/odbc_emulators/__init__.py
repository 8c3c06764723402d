"""Emulators of SQL Server, Oracle, Db2 for i and Teradata, none of which can run in the tests.

A real driver, FreeTDS, connects to an emulator over TDS. The emulator translates the vendor's SQL,
runs it on PostgreSQL, and presents PostgreSQL's catalog as the vendor's. This verifies the
statements' semantics, but not that the vendor's server accepts them.
"""
