sakia_library(postgres_source
  SOURCES
    pgoutput.cc row_decoder.cc types.cc value_decoder.cc
    catalog.cc catalog_facts.cc fetch.cc log_reader.cc postgres_console.cc postgres_source.cc preparation.cc
    slots.cc snapshot.cc table_copy.cc
  PUBLIC sakia_postgres sakia_source)

sakia_test(postgres_source
  SOURCES
    test_relay.cc testing.cc
    catalog_test.cc connection_test.cc log_reader_test.cc pgoutput_test.cc rows_test.cc table_copy_test.cc
    value_decoder_test.cc
  LIBRARIES sakia_postgres_source OpenSSL::SSL PostgreSQL::PostgreSQL)
sakia_fuzzer(pgoutput sakia_postgres_source)
sakia_fuzzer(values sakia_postgres_source)
