// A MySQL server as a Source. Its databases are schemas. Sakia writes nothing to it.
#pragma once

#include <memory>

#include "base/address_rules.h"
#include "source/console.h"
#include "source/source.h"

namespace sakia {

struct MysqlOptions {
  enum class Tls : uint8_t { kDisable, kUnverified, kVerifyCa, kVerifyFull };

  std::string host;
  uint16_t port = 3306;
  AddressRules address_rules;
  std::string database;
  std::string user;
  std::string password;

  Tls tls = Tls::kDisable;
  // PEM text. Without `ca_certificate`, the system's roots are trusted.
  std::string ca_certificate;
  std::string client_certificate;
  std::string client_private_key;

  std::chrono::seconds connect_timeout{10};
};

std::unique_ptr<Source> MakeMysqlSource(MysqlOptions options);
std::unique_ptr<SourceConsole> MakeMysqlConsole(MysqlOptions options);

}  // namespace sakia
