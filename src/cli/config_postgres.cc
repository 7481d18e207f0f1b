#include "cli/config_postgres.h"

#include "cli/postgres_uri.h"

namespace sakia {
namespace {

constexpr int64_t kLongestTimeoutSeconds = 86'400;

using Tls = PostgresOptions::Tls;

void ReadPem(const ConfigSection& section, std::string_view key, std::string& pem) {
  const std::string text = section.String(key).value_or("");
  if (text.empty()) return;
  pem = text;
  if (text.find("-----BEGIN ") == std::string::npos) {
    section.Fail(key, "must be the PEM text itself, from its -----BEGIN line on, and not a path");
  }
}

void ReadTls(const ConfigSection& section, const std::optional<std::string>& uri_mode,
             PostgresOptions& options) {
  ReadPem(section, "cacert", options.ca_certificate);
  ReadPem(section, "client_certificate", options.client_certificate);
  ReadPem(section, "client_private_key", options.client_private_key);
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
  if (mode == "verify-ca" && !has_authority) {
    section.Fail("sslmode",
                 "is verify-ca, which needs the authority's certificate in `cacert` (PSYNC_S1104)");
  }
  if (options.client_certificate.empty() != options.client_private_key.empty()) {
    section.Fail("", "needs both `client_certificate` and `client_private_key`, or neither");
  }
}

}  // namespace

PostgresOptions ReadPostgresOptions(const ConfigSection& section) {
  PostgresOptions options;
  const size_t earlier_errors = section.errors();
  const std::string uri = section.String("uri").value_or("");
  const std::optional<std::string> uri_mode =
      uri.empty() ? std::nullopt : ReadPostgresUri(section, uri, options);
  const auto override_with = [&](std::string_view key, std::string& part) {
    if (std::optional<std::string> text = section.String(key); text && !text->empty())
      part = *std::move(text);
    if (part.find('\0') != std::string::npos)
      section.Fail(key, "has a NUL character, which Postgres forbids");
  };
  override_with("hostname", options.host);
  override_with("database", options.database);
  override_with("username", options.user);
  override_with("password", options.password);
  if (options.host.starts_with('[') && options.host.ends_with(']')) {
    options.host = options.host.substr(1, options.host.size() - 2);
  }
  options.port = static_cast<uint16_t>(section.Integer("port", 1, 65'535).value_or(options.port));
  if (section.errors() == earlier_errors) {
    if (options.host.empty()) section.Fail("", "has no host. Put it in `uri` or `hostname` (PSYNC_S1106)");
    if (options.user.empty()) section.Fail("", "has no user. Put it in `uri` or `username` (PSYNC_S1107)");
    if (options.database.empty())
      section.Fail("", "has no database. Put it in `uri` or `database` (PSYNC_S1105)");
  }

  options.address_rules = section.RejectedRanges("reject_ip_ranges");
  ReadTls(section, uri_mode, options);
  if (const std::optional<int64_t> seconds = section.Integer("connect_timeout", 1, kLongestTimeoutSeconds)) {
    options.connect_timeout = std::chrono::seconds(*seconds);
  }
  return options;
}

}  // namespace sakia
