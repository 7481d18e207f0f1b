sakia_library(powersync_store
  SOURCES collections.cc powersync_store.cc
  PUBLIC sakia_mongodb sakia_store
  PRIVATE Boost::headers)

sakia_test(powersync_store SOURCES powersync_store_test.cc LIBRARIES sakia_compact sakia_powersync_store sakia_testing)
