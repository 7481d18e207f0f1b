sakia_library(base
  SOURCES arena.cc bytes.cc clock.cc hash.cc json.cc json_writer.cc log.cc status.cc yaml.cc
  PUBLIC fmt::fmt Threads::Threads
  PRIVATE OpenSSL::Crypto PkgConfig::xxhash simdjson::simdjson spdlog::spdlog yaml-cpp)

sakia_test(base SOURCES bytes_test.cc json_test.cc yaml_test.cc LIBRARIES sakia_base)
