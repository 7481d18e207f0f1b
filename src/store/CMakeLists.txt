sakia_library(store SOURCES chunk.cc parameter_indexes.cc signals.cc PUBLIC sakia_base PRIVATE PkgConfig::libzstd)

add_subdirectory(mongodb)
add_subdirectory(postgres)
add_subdirectory(powersync)
add_subdirectory(rocksdb)
add_subdirectory(s3)

sakia_test(store
  SOURCES chunk_test.cc contract_test.cc format_test.cc rocksdb/embedded_store_test.cc shared_store_test.cc
  LIBRARIES sakia_testing)
