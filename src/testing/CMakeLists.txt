# What the tests of several folders share.
sakia_library(testing
  SOURCES fake_source.cc faulty_store.cc history.cc inspect.cc memory_store.cc stores.cc test_client.cc
  PUBLIC sakia_embedded_store sakia_mongodb_store sakia_replicate sakia_s3_store sakia_sync GTest::gmock
  PRIVATE sakia_postgres_store PostgreSQL::PostgreSQL)
target_compile_options(sakia_testing PRIVATE -O1)
