sakia_library(base
  SOURCES address_rules.cc alerts.cc arena.cc bytes.cc clock.cc hash.cc json.cc json_writer.cc log.cc metrics.cc
          parallel.cc random.cc status.cc utf8.cc yaml.cc
  PUBLIC fmt::fmt Threads::Threads
  PRIVATE ICU::uc OpenSSL::Crypto PkgConfig::xxhash prometheus-cpp::core simdjson::simdjson spdlog::spdlog yaml-cpp)

sakia_test(base SOURCES address_rules_test.cc bytes_test.cc json_test.cc yaml_test.cc LIBRARIES sakia_base)
