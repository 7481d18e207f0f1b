// Postgres 14 and later as a Source: COPY for tables, pgoutput for the log.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>

#include "source/source.h"

namespace sakia {

struct PostgresOptions {
  enum class Tls : uint8_t { kDisable, kVerifyCa, kVerifyFull };

  std::string name = "default";  // For messages, which never hold the password.
  std::string host;
  uint16_t port = 5432;
  std::string database;
  std::string user;
  std::string password;

  Tls tls = Tls::kVerifyFull;
  // PEM text. Without `ca_certificate`, the system's roots are trusted.
  std::string ca_certificate;
  std::string client_certificate;
  std::string client_private_key;
  std::string tls_server_name;  // The name to verify, if not `host`.

  std::chrono::seconds connect_timeout{20};
  std::string slot_name_prefix = "powersync_";
};

// Does not connect yet.
std::unique_ptr<Source> MakePostgresSource(PostgresOptions options);

}  // namespace sakia
