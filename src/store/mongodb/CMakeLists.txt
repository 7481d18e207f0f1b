sakia_library(mongodb_store
  SOURCES change_stream.cc chunk_pages.cc commit.cc mongodb_snapshot.cc mongodb_store.cc schema.cc
  PUBLIC sakia_mongodb sakia_store)
