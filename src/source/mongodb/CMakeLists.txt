sakia_library(mongodb_source
  SOURCES catalog.cc change_feed.cc change_log.cc collection_copy.cc mongodb_console.cc mongodb_source.cc
          preparation.cc values.cc
  PUBLIC sakia_mongodb sakia_source
  PRIVATE Boost::headers mongo::bson_shared)
