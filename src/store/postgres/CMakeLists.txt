sakia_library(postgres_store
  SOURCES batch.cc notifications.cc postgres_snapshot.cc postgres_store.cc schema.cc transaction.cc
  PUBLIC sakia_postgres sakia_store)
