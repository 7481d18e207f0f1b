#include "cli/config_postgres.h"

#include "cli/config_database.h"
#include "cli/postgres_uri.h"

namespace sakia {
namespace {

constexpr int64_t kLongestTimeoutSeconds = 86'400;

using Tls = PostgresOptions::Tls;

void ReadTls(const ConfigSection& section, const std::optional<std::string>& uri_mode,
             PostgresOptions& options) {
  ReadCertificates(section, options);
  options.tls_server_name = section.String("tls_servername").value_or("");

  // Providers hand out URIs that say `require`, and the official service verifies those in full. So only the
  // key can ask for TLS without that.
  const bool has_authority = !options.ca_certificate.empty();
  std::optional<std::string> mode =
      section.Choice("sslmode", {"verify-full", "verify-ca", "require", "disable"});
  if (!mode && (uri_mode == "disable" || (uri_mode == "verify-ca" && has_authority))) mode = uri_mode;
  if (mode == "verify-ca") options.tls = Tls::kVerifyCa;
  if (mode == "require") options.tls = has_authority ? Tls::kVerifyCa : Tls::kUnverified;
  if (mode == "disable") options.tls = Tls::kDisable;
  if (mode == "verify-ca") RequireAuthority(section, options);
}

}  // namespace

PostgresOptions ReadPostgresOptions(const ConfigSection& section) {
  PostgresOptions options;
  const size_t earlier_errors = section.errors();
  const std::string uri = section.String("uri").value_or("");
  const std::optional<std::string> uri_mode =
      uri.empty() ? std::nullopt : ReadPostgresUri(section, uri, options);
  ReadAddressKeys(section, earlier_errors, options);
  ReadTls(section, uri_mode, options);
  if (const std::optional<int64_t> seconds = section.Integer("connect_timeout", 1, kLongestTimeoutSeconds)) {
    options.connect_timeout = std::chrono::seconds(*seconds);
  }
  return options;
}

}  // namespace sakia
