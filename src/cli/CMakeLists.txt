sakia_library(cli
  SOURCES client.cc compact.cc config.cc config_postgres.cc config_section.cc control_socket.cc environment.cc
          http_client.cc replica.cc start.cc stop_signal.cc terminal.cc token.cc
  PUBLIC sakia_compact sakia_postgres_source sakia_server
  PRIVATE sakia_embedded_store sakia_replicate Boost::url CURL::libcurl)

add_executable(sakia main.cc)
target_compile_definitions(sakia PRIVATE SAKIA_VERSION="${PROJECT_VERSION}")
target_compile_options(sakia PRIVATE -O0) # CLI11 is slow to optimise, and runs once.
target_link_libraries(sakia PRIVATE sakia_cli CLI11::CLI11)
set_target_properties(sakia PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

sakia_test(cli SOURCES config_test.cc replica_test.cc LIBRARIES sakia_cli)
