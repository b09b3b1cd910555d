"""The on-disk form of a graph: Arrow partitions, written out of core and mapped by readers.

docs/formats.md specifies it.
"""

from distimpute.store.manifest import MANIFEST_FILE, STORE_MARKER
from distimpute.store.reader import Store
from distimpute.store.writer import Source, derive_store, write_store

__all__ = ["MANIFEST_FILE", "STORE_MARKER", "Source", "Store", "derive_store", "write_store"]
