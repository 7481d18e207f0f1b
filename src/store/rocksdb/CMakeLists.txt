sakia_library(embedded_store
  SOURCES database.cc embedded_snapshot.cc embedded_store.cc folder.cc purger.cc
  PUBLIC sakia_store
  # Static, because the shared library pays for a call on each of its many thread-local counters.
  PRIVATE RocksDB::rocksdb)
