// The keys that Postgres and MySQL share. `options` are those of either.
#pragma once

#include "cli/config_section.h"

namespace sakia {

// A raw `/`, `?` or `#` in a password can parse, and would put its rest where messages show it.
bool HasStrayPassword(const auto& uri) {
  return uri.has_fragment() || uri.encoded_path().find('@') != std::string_view::npos ||
         (!uri.has_userinfo() && uri.buffer().find('@') != std::string_view::npos);
}

// Each overrides its part of the URI. What is missing is reported only if there have been no errors since
// `earlier_errors`.
void ReadAddressKeys(const ConfigSection& section, size_t earlier_errors, auto& options) {
  const auto override_with = [&](std::string_view key, std::string& part) {
    if (std::optional<std::string> text = section.String(key); text && !text->empty())
      part = *std::move(text);
    if (part.find('\0') != std::string::npos)
      section.Fail(key, "has a NUL character, which the database forbids");
  };
  override_with("hostname", options.host);
  override_with("database", options.database);
  override_with("username", options.user);
  override_with("password", options.password);
  if (options.host.starts_with('[') && options.host.ends_with(']'))
    options.host = options.host.substr(1, options.host.size() - 2);
  options.port = static_cast<uint16_t>(section.Integer("port", 1, 65'535).value_or(options.port));
  if (section.errors() == earlier_errors) {
    if (options.host.empty()) section.Fail("", "has no host. Put it in `uri` or `hostname` (PSYNC_S1106)");
    if (options.user.empty()) section.Fail("", "has no user. Put it in `uri` or `username` (PSYNC_S1107)");
    if (options.database.empty())
      section.Fail("", "has no database. Put it in `uri` or `database` (PSYNC_S1105)");
  }
  options.address_rules = section.RejectedRanges("reject_ip_ranges");
}

void ReadCertificates(const ConfigSection& section, auto& options) {
  const auto read = [&](std::string_view key, std::string& pem) {
    const std::string text = section.String(key).value_or("");
    if (text.empty()) return;
    pem = text;
    if (text.find("-----BEGIN ") == std::string::npos)
      section.Fail(key, "must be the PEM text itself, from its -----BEGIN line on, and not a path");
  };
  read("cacert", options.ca_certificate);
  read("client_certificate", options.client_certificate);
  read("client_private_key", options.client_private_key);
  if (options.client_certificate.empty() != options.client_private_key.empty())
    section.Fail("", "needs both `client_certificate` and `client_private_key`, or neither");
}

void RequireAuthority(const ConfigSection& section, const auto& options) {
  if (options.ca_certificate.empty())
    section.Fail("sslmode",
                 "is verify-ca, which needs the authority's certificate in `cacert` (PSYNC_S1104)");
}

}  // namespace sakia
