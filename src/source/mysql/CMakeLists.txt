sakia_library(mysql_source
  SOURCES
    binary_json.cc binlog_decoder.cc cells.cc charset.cc gtid_set.cc row_builder.cc statement.cc
    binlog_reader.cc catalog.cc connection.cc foreign_keys.cc history.cc mysql_console.cc mysql_source.cc preparation.cc table_copy.cc
  PUBLIC sakia_source
  PRIVATE Boost::headers ICU::uc PkgConfig::libzstd PkgConfig::mariadb ZLIB::ZLIB)

sakia_test(mysql_source SOURCES gtid_set_test.cc statement_test.cc LIBRARIES sakia_mysql_source)
sakia_fuzzer(binlog sakia_mysql_source)
