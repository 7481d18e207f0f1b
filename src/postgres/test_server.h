// The Postgres server that scripts/test starts.
#pragma once

#include <libpq-fe.h>

#include <cstdlib>
#include <map>
#include <stdexcept>
#include <string>

#include "postgres/options.h"

namespace sakia::postgres {

// A superuser's. Throws if there is none.
inline PostgresOptions OptionsFromEnvironment() {
  const char* const uri = std::getenv("SAKIA_TEST_POSTGRES");  // NOLINT(concurrency-mt-unsafe): never set.
  PQconninfoOption* const parsed = uri ? PQconninfoParse(uri, nullptr) : nullptr;
  if (!parsed) throw std::runtime_error("set SAKIA_TEST_POSTGRES to a superuser's URI, as scripts/test does");
  std::map<std::string, std::string> given = {{"dbname", "postgres"}};
  for (const PQconninfoOption* option = parsed; option->keyword; ++option) {
    if (option->val) given[option->keyword] = option->val;
  }
  PQconninfoFree(parsed);
  return {.host = given.at("host"),
          .port = static_cast<uint16_t>(std::stoi(given.at("port"))),
          .database = given.at("dbname"),
          .user = given.at("user"),
          .password = given["password"],
          .tls = PostgresOptions::Tls::kDisable};
}

}  // namespace sakia::postgres
