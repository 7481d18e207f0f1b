sakia_library(sync
  SOURCES checkpoint_watch.cc client_buckets.cc client_lookups.cc data_line.cc hub.cc lines.cc session.cc view.cc
  PUBLIC sakia_rules sakia_store Boost::headers)

sakia_test(sync SOURCES session_test.cc LIBRARIES sakia_testing)
