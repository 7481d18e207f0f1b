find_package(CURL REQUIRED)

sakia_library(cli
  SOURCES client.cc config.cc config_postgres.cc config_section.cc environment.cc http_client.cc replica.cc
          terminal.cc token.cc
  PUBLIC sakia_server sakia_source
  PRIVATE Boost::url CURL::libcurl)

sakia_test(cli SOURCES config_test.cc replica_test.cc LIBRARIES sakia_cli)
