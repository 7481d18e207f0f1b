#include "cli/config_mysql.h"

#include <boost/url/parse.hpp>

#include "cli/config_database.h"

namespace sakia {
namespace {

using Tls = MysqlOptions::Tls;

void ReadUri(const ConfigSection& section, const std::string& text, MysqlOptions& options) {
  const auto uri = boost::urls::parse_uri(text);
  if (!uri || uri->scheme() != "mysql" || HasStrayPassword(*uri) ||
      (uri->has_port() && uri->port_number() == 0)) {
    section.Fail("uri",
                 "is not like mysql://user:password@host:3306/database. Percent-encode punctuation in the "
                 "password, such as %40 "
                 "for @, or use the `password` key (PSYNC_S1109)");
    return;
  }
  options.host = uri->host_address();
  if (uri->has_port()) options.port = uri->port_number();
  options.user = uri->user();
  options.password = uri->password();
  options.database = uri->path().erase(0, 1);
}

// As in the official service, a certificate turns TLS on, and the server's name is not checked against it.
void ReadTls(const ConfigSection& section, MysqlOptions& options) {
  ReadCertificates(section, options);
  const bool has_authority = !options.ca_certificate.empty();
  const char* const usual = options.client_certificate.empty() ? "disable" : "verify-full";
  const std::string mode = section.Choice("sslmode", {"verify-full", "verify-ca", "require", "disable"})
                               .value_or(has_authority ? "verify-ca" : usual);
  if (mode == "verify-full") options.tls = Tls::kVerifyFull;
  if (mode == "verify-ca" || mode == "require")
    options.tls = has_authority ? Tls::kVerifyCa : Tls::kUnverified;
  if (mode == "verify-ca") RequireAuthority(section, options);
}

}  // namespace

MysqlOptions ReadMysqlOptions(const ConfigSection& section) {
  MysqlOptions options;
  const size_t earlier_errors = section.errors();
  if (const std::string uri = section.String("uri").value_or(""); !uri.empty())
    ReadUri(section, uri, options);
  ReadAddressKeys(section, earlier_errors, options);
  ReadTls(section, options);
  return options;
}

}  // namespace sakia
