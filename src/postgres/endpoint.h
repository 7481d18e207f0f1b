// From PostgresOptions to what libpq is told. The options alone decide where a connection goes and whom it
// trusts: PG* environment variables and files such as ~/.pgpass have no say.
#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "base/status.h"
#include "postgres/options.h"
#include "postgres/system.h"

namespace sakia::postgres {

enum class Purpose : uint8_t {
  kQueries,  // Of a source.
  kReplication,
  kStorage,
};

// What options without a host come to.
Status NoSource();

class Endpoint {
 public:
  // Checks the options and looks the host up.
  static Result<Endpoint> Resolve(const PostgresOptions& options, Purpose purpose,
                                  const std::stop_token& stop);

  // One libpq connection string for each of the host's addresses, and at least one. They hold the password,
  // and name files that last as long as this object.
  const std::vector<std::string>& connection_strings() const { return connection_strings_; }

 private:
  MemoryFiles files_;
  std::vector<std::string> connection_strings_;
};

}  // namespace sakia::postgres
