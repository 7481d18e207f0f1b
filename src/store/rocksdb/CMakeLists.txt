sakia_library(embedded_store
  SOURCES database.cc embedded_snapshot.cc embedded_store.cc folder.cc
  PUBLIC sakia_store
  PRIVATE RocksDB::rocksdb-shared)
