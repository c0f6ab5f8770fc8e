"""Every private name of asv that opwatch reads, and every name that it patches.

asv has no stable Python API, so its version is pinned, and tests/asv_compat/ fails when one of these names moves.
Workers import this package too, so this file must stay free of imports.
"""
