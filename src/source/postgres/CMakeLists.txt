sakia_library(postgres_source
  SOURCES
    connection.cc endpoint.cc errors.cc pool.cc sql.cc
    pgoutput.cc row_decoder.cc types.cc utf8.cc value_decoder.cc
    catalog.cc catalog_facts.cc fetch.cc log_reader.cc postgres_source.cc slots.cc snapshot.cc table_copy.cc
  PUBLIC sakia_source
  PRIVATE ICU::uc OpenSSL::SSL PostgreSQL::PostgreSQL)
