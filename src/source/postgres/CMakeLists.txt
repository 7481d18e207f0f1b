sakia_library(postgres_source
  SOURCES
    connection.cc endpoint.cc errors.cc pool.cc sql.cc
    pgoutput.cc row_decoder.cc types.cc utf8.cc value_decoder.cc
    catalog.cc catalog_facts.cc fetch.cc log_reader.cc postgres_source.cc slots.cc snapshot.cc table_copy.cc
  PUBLIC sakia_source
  PRIVATE ICU::uc OpenSSL::SSL PostgreSQL::PostgreSQL)

sakia_test(postgres_source
  SOURCES
    test_relay.cc testing.cc
    catalog_test.cc connection_test.cc log_reader_test.cc pgoutput_test.cc rows_test.cc table_copy_test.cc
    value_decoder_test.cc
  LIBRARIES sakia_postgres_source OpenSSL::SSL PostgreSQL::PostgreSQL)
