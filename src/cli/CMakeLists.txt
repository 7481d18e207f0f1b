sakia_library(cli
  SOURCES client.cc compact.cc config.cc config_auth.cc config_mysql.cc config_postgres.cc config_section.cc
          config_source.cc config_storage.cc
          control_socket.cc endpoints.cc environment.cc explain.cc http_client.cc init.cc lifecycle.cc
          postgres_uri.cc replica.cc source.cc start.cc starter_files.cc status.cc stop_signal.cc storage.cc store_command.cc
          terminal.cc token.cc validate.cc
  PUBLIC sakia_admin sakia_compact sakia_mongodb_source sakia_mongodb_store sakia_mysql_source
         sakia_postgres sakia_s3_store sakia_server
  PRIVATE sakia_embedded_store sakia_postgres_source sakia_postgres_store sakia_powersync_store Boost::url CURL::libcurl)

add_executable(sakia main.cc)
target_link_libraries(sakia PRIVATE sakia_cli CLI11::CLI11)
set_target_properties(sakia PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

sakia_test(cli SOURCES config_test.cc replica_test.cc LIBRARIES sakia_cli)
