#include "cli/postgres_uri.h"

#include <boost/url/parse.hpp>

#include <charconv>
#include <map>

#include "cli/config_database.h"

namespace sakia {
namespace {

// Zero unless all of `text` is a number that fits.
uint16_t SmallNumber(const std::string& text) {
  uint16_t number = 0;
  return std::from_chars(text.c_str(), text.c_str() + text.size(), number).ptr == text.c_str() + text.size()
             ? number
             : 0;
}

template <typename Authority>
bool ReadAddress(const Authority& authority, PostgresOptions::Address& address) {
  address.host = authority.host_address();
  if (!authority.port().empty()) address.port = authority.port_number();
  return address.port != 0;
}

// Takes all hosts but the first out of `uri`, which leaves an ordinary URI.
bool TakeOtherHosts(std::string& uri, PostgresOptions& options) {
  const size_t start = uri.find("://") + 3;
  size_t end = std::min(uri.find_first_of("/?", start), uri.size());
  for (size_t at = 0; (at = uri.find_last_of(",@/", end - 1)) >= start && uri[at] == ','; end = at) {
    const auto authority = boost::urls::parse_authority(std::string_view(uri).substr(at + 1, end - at - 1));
    if (!authority || !ReadAddress(*authority, *options.fallbacks.emplace(options.fallbacks.begin())))
      return false;
    uri.erase(at, end - at);
  }
  return true;
}

// Parameters for other programs, such as Prisma's `schema`, are passed over.
void ReadParameter(const ConfigSection& section, const boost::urls::param& parameter,
                   PostgresOptions& options) {
  const std::map<std::string_view, std::string*> texts = {{"host", &options.host},
                                                          {"dbname", &options.database},
                                                          {"user", &options.user},
                                                          {"password", &options.password},
                                                          {"options", &options.settings}};
  const std::map<std::string_view, std::string*> files = {{"sslrootcert", &options.ca_certificate},
                                                          {"sslcert", &options.client_certificate},
                                                          {"sslkey", &options.client_private_key}};
  const auto& [key, value, has_value] = parameter;
  if (texts.contains(key)) *texts.at(key) = value;
  if (key == "port" && SmallNumber(value) != 0) options.port = SmallNumber(value);
  if (key == "connect_timeout" && SmallNumber(value) != 0)
    options.connect_timeout = std::chrono::seconds(SmallNumber(value));
  if (!files.contains(key) || value == "system") return;
  if (Result<std::string> pem = ReadSmallFile(value); pem.ok()) {
    *files.at(key) = *std::move(pem);
  } else {
    section.Warn("uri", fmt::format("has an {} that cannot be read, and is ignored", key));
  }
}

}  // namespace

std::optional<std::string> ReadPostgresUri(const ConfigSection& section, std::string text,
                                           PostgresOptions& options) {
  if (!text.starts_with("postgresql://") && !text.starts_with("postgres://")) {
    section.Fail("uri", "must start with postgresql:// (PSYNC_S1109)");
    return std::nullopt;
  }
  const bool hosts_fit = TakeOtherHosts(text, options);
  const auto uri = boost::urls::parse_uri(text);
  PostgresOptions::Address address;
  if (!hosts_fit || !uri || HasStrayPassword(*uri) || !ReadAddress(*uri, address)) {
    section.Fail("uri",
                 "is not like postgresql://user:password@host:5432/database. Percent-encode punctuation "
                 "in the password, such as %40 for @, or use the `password` key (PSYNC_S1109)");
    return std::nullopt;
  }
  options.host = address.host;
  options.port = address.port;
  options.user = uri->user();
  options.password = uri->password();
  options.database = uri->path().erase(0, 1);
  std::optional<std::string> sslmode;
  // Decoded here, since to libpq a + is no space.
  for (const boost::urls::param_pct_view& encoded : uri->encoded_params()) {
    const boost::urls::param parameter(encoded.key.decode(), encoded.value.decode());
    if (parameter.key == "sslmode") sslmode = parameter.value;
    ReadParameter(section, parameter, options);
  }
  return sslmode;
}

}  // namespace sakia
