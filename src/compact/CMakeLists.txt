sakia_library(compact
  SOURCES bucket_pass.cc bucket_queue.cc chunk_cursor.cc cleanup.cc compactor.cc parameter_compactor.cc target.cc
  PUBLIC sakia_store
  PRIVATE Boost::headers)

sakia_test(compact SOURCES compaction_test.cc property_test.cc LIBRARIES sakia_compact sakia_testing)
