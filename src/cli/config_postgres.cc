#include "cli/config_postgres.h"

#include <boost/url/parse.hpp>

#include <charconv>

namespace sakia {
namespace {

constexpr int64_t kLongestTimeoutSeconds = 86'400;

void ReadUriQuery(const ConfigSection& section, const boost::urls::url_view& uri, PostgresOptions& options) {
  for (const boost::urls::param& parameter : uri.params()) {
    if (parameter.key == "sslmode" && !section.Has("sslmode")) {
      section.Warn("uri", "has an sslmode, which is ignored. Put an `sslmode` key beside `uri`");
    }
    if (parameter.key != "connect_timeout") continue;
    int64_t seconds = 0;
    std::from_chars(parameter.value.data(), parameter.value.data() + parameter.value.size(), seconds);
    if (seconds > 0 && seconds <= kLongestTimeoutSeconds)
      options.connect_timeout = std::chrono::seconds(seconds);
  }
}

void ReadUri(const ConfigSection& section, std::string_view text, PostgresOptions& options) {
  if (!text.starts_with("postgresql://") && !text.starts_with("postgres://")) {
    section.Fail("uri", "must start with postgresql:// (PSYNC_S1109)");
    return;
  }
  const auto uri = boost::urls::parse_uri(text);
  // A raw `/`, `?` or `#` in a password can parse, and would put its rest where messages show it.
  if (!uri || uri->has_fragment() || (!uri->has_userinfo() && text.find('@') != std::string_view::npos) ||
      uri->encoded_path().find('@') != std::string_view::npos ||
      (!uri->port().empty() && uri->port_number() == 0)) {
    section.Fail("uri",
                 "is not like postgresql://user:password@host:5432/database. Percent-encode punctuation "
                 "in the password, such as %40 for @, or use the `password` key (PSYNC_S1109)");
    return;
  }
  options.host = uri->host_address();
  if (!uri->port().empty()) options.port = uri->port_number();
  options.user = uri->user();
  options.password = uri->password();
  options.database = uri->path().erase(0, 1);
  ReadUriQuery(section, *uri, options);
}

std::string ReadPem(const ConfigSection& section, std::string_view key) {
  std::string text = section.String(key).value_or("");
  if (!text.empty() && text.find("-----BEGIN ") == std::string::npos) {
    section.Fail(key, "must be the PEM text itself, from its -----BEGIN line on, and not a path");
  }
  return text;
}

void ReadTls(const ConfigSection& section, PostgresOptions& options) {
  const std::optional<std::string> mode = section.Choice("sslmode", {"verify-full", "verify-ca", "disable"});
  if (mode == "verify-ca") options.tls = PostgresOptions::Tls::kVerifyCa;
  if (mode == "disable") options.tls = PostgresOptions::Tls::kDisable;
  options.ca_certificate = ReadPem(section, "cacert");
  options.client_certificate = ReadPem(section, "client_certificate");
  options.client_private_key = ReadPem(section, "client_private_key");
  options.tls_server_name = section.String("tls_servername").value_or("");
  if (mode == "verify-ca" && options.ca_certificate.empty()) {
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
  if (const std::optional<std::string> uri = section.String("uri"); uri && !uri->empty()) {
    ReadUri(section, *uri, options);
  }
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

  ReadTls(section, options);
  if (const std::optional<int64_t> seconds = section.Integer("connect_timeout", 1, kLongestTimeoutSeconds)) {
    options.connect_timeout = std::chrono::seconds(*seconds);
  }
  return options;
}

}  // namespace sakia
