// How to reach a Postgres database, be it the source or the storage.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "base/address_rules.h"

namespace sakia {

struct PostgresOptions {
  enum class Tls : uint8_t { kDisable, kUnverified, kVerifyCa, kVerifyFull };
  struct Address {
    std::string host;
    uint16_t port = 5432;
  };

  std::string name = "default";  // A source's name in messages, which never hold the password.
  std::string host;              // Or the folder of a Unix socket.
  uint16_t port = 5432;
  std::vector<Address> fallbacks;  // If there are any, the first server that is a primary is used.
  AddressRules address_rules;
  std::string database;
  std::string user;
  std::string password;
  std::string settings;  // libpq's `options`. Ours override them.

  Tls tls = Tls::kVerifyFull;
  // PEM text. Without `ca_certificate`, the system's roots are trusted.
  std::string ca_certificate;
  std::string client_certificate;
  std::string client_private_key;
  std::string tls_server_name;  // The name to verify, if not `host`.

  std::chrono::seconds connect_timeout{20};
  size_t max_idle_connections = 4;
  std::string slot_name_prefix = "powersync_";  // Of a source's replication slots.
};

}  // namespace sakia
