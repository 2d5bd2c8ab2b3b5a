"""The columnar copy as one Iceberg table, which Trino fills and sums for every process of a site."""

from importlib.util import find_spec

from guacs.protocol.errors import GuacsError, needs_extra

if not find_spec("trino"):
    raise GuacsError(needs_extra("The setting trino", "trino"))
