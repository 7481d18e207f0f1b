sakia_library(s3_store
  SOURCES collector.cc note.cc object_store.cc offloading_store.cc
  PUBLIC sakia_store
  PRIVATE Boost::url CURL::libcurl OpenSSL::Crypto)

sakia_test(s3_store SOURCES offloading_store_test.cc LIBRARIES sakia_compact sakia_testing)
