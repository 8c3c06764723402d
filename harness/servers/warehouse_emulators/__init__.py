"""Each module runs a third-party emulator, behind a proxy that adds its missing features.

The modules run in separate environments: `python -m harness.servers.warehouse_emulators.NAME PORT`.
"""
