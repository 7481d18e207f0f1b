# The Postgres client that the source and the store share.
sakia_library(postgres
  SOURCES connection.cc connection_pipeline.cc endpoint.cc errors.cc pool.cc sql.cc
  PUBLIC sakia_base
  PRIVATE OpenSSL::SSL PostgreSQL::PostgreSQL)
