sakia_library(sync
  SOURCES client_buckets.cc hub.cc lines.cc lookup_cache.cc session.cc view.cc
  PUBLIC sakia_rules sakia_store Boost::headers)

sakia_test(sync SOURCES session_test.cc LIBRARIES sakia_testing)
