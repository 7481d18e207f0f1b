sakia_library(compact
  SOURCES bucket_pass.cc bucket_queue.cc chunk_cursor.cc cleanup.cc compactor.cc parameter_compactor.cc target.cc
  PUBLIC sakia_store
  PRIVATE Boost::headers)

sakia_test(compact SOURCES compaction_test.cc property_test.cc LIBRARIES sakia_compact sakia_testing)
if(SAKIA_TESTS)
  set_tests_properties(compact PROPERTIES COST 1) # The longest, so it starts first.
endif()
