#include "cli/init.h"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/bytes.h"
#include "base/descriptor.h"
#include "base/random.h"
#include "cli/config.h"
#include "cli/starter_files.h"
#include "cli/terminal.h"

namespace sakia {
namespace {

constexpr const char* kServiceFile = "powersync.yaml";
constexpr const char* kSyncFile = "sync-config.yaml";
constexpr const char* kSecretsFile = ".env";

std::string NewSecret() {
  std::string bytes;
  for (int word = 0; word < 4; ++word) AppendFixed(bytes, RandomNumber());
  return Base64Url(bytes);
}

// So that it can stand between single quotes.
std::string WithoutQuotes(std::string uri) {
  for (size_t at = 0; (at = uri.find('\'', at)) != std::string::npos;) uri.replace(at, 1, "%27");
  return uri;
}

// Read as `sakia start` will read it.
Result<SourceConfig> SourceIn(const std::string& service_config, const Environment& secrets) {
  std::vector<std::string> warnings;
  const Result<ServiceConfig> config = LoadConfig({.base64 = Base64(service_config)}, secrets, warnings);
  if (config.ok()) return config->source;
  // Only the URI can be at fault, and its place in a file that is not written yet would not help.
  const std::string message(config.status().message());
  return Error(Code::kInvalid, "the URI{}", message.substr(message.find("` ") + 1));
}

bool IsOnThisMachine(const std::string& host) {
  AddressRules loopback;
  for (const char* range : {"127.0.0.0/8", "::1"}) loopback.Reject(range);
  const bool is_address = host.find_first_not_of("0123456789.:") == std::string::npos;
  return host == "localhost" || host.starts_with('/') || (is_address && !loopback.Allows(host));
}

// Empty leaves it to the URI and the default.
std::string UsualSslMode(const SourceConfig& source) {
  if (const auto* mysql = std::get_if<MysqlOptions>(&source.place))
    return IsOnThisMachine(mysql->host) ? "disable" : "verify-full";
  const PostgresOptions* postgres = source.postgres();
  return postgres != nullptr && postgres->fallbacks.empty() && IsOnThisMachine(postgres->host) ? "disable"
                                                                                               : "";
}

std::string_view TypeOfUri(std::string_view uri) {
  if (uri.starts_with("mongodb")) return "mongodb";
  return uri.starts_with("mysql") ? "mysql" : "postgresql";
}

Status Create(const char* name, std::string_view text, mode_t mode) {
  const Descriptor file(open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  if (file.number() >= 0 && write(file.number(), text.data(), text.size()) == std::ssize(text)) return {};
  return Error(Code::kMisconfigured, "cannot write {}: {}", name, std::generic_category().message(errno));
}

void PrintNextSteps(const Preparation& preparation) {
  fmt::print("Wrote {}, {} and {}, which holds the secrets. Keep that one out of version control.\n\n",
             kServiceFile, kSyncFile, kSecretsFile);
  fmt::print("{}", preparation.missing.empty() ? "The database is ready.\n"
                                               : "The database still needs this, run by a superuser:\n");
  for (const auto& [why, statement] : preparation.missing)
    fmt::print("\n  -- {}\n  {}\n", why, Printable(statement));
  fmt::print(
      "\nNothing syncs until you choose it. Turn on a stream in {}, and then run:\n\n"
      "  sakia validate\n"
      "  sakia start\n"
      "  sakia client --sub A_USER_ID --follow    # In another terminal\n",
      kSyncFile);
}

}  // namespace

Status RunInit(const InitOptions& options) {
  for (const char* name : {kServiceFile, kSyncFile, kSecretsFile}) {
    if (std::error_code ignored; !std::filesystem::exists(std::filesystem::symlink_status(name, ignored)))
      continue;
    return Error(
        Code::kInvalid,
        "{} exists already. Run `sakia init` in a new folder, or `sakia validate` to check what is here.",
        name);
  }
  const Environment secrets = {{"PS_SOURCE_URI", WithoutQuotes(options.uri)},
                               {"PS_JWT_SECRET", NewSecret()},
                               {"PS_ADMIN_TOKEN", NewSecret()}};
  const std::string_view type = TypeOfUri(options.uri);
  if (type == "mongodb" && !options.sslmode.empty())
    return Error(Code::kInvalid, "--sslmode is not for MongoDB. Put tls=true in the URI.");
  SAKIA_ASSIGN(const SourceConfig named, SourceIn(StarterServiceConfig(type, ""), secrets));
  const std::string service_config =
      StarterServiceConfig(type, options.sslmode.empty() ? UsualSslMode(named) : options.sslmode);
  SAKIA_ASSIGN(const SourceConfig source, SourceIn(service_config, secrets));
  SAKIA_ASSIGN(const auto console, source.OpenConsole());
  SAKIA_ASSIGN(const auto opened, source.Open());
  const Result<Preparation> preparation = console->Prepare({});
  if (!preparation.ok()) {
    return Error(preparation.status().code(),
                 "{}\nNothing was written. If TLS is the trouble, see --sslmode.",
                 preparation.status().message());
  }

  std::string dotenv;
  for (const auto& [name, value] : secrets) dotenv += fmt::format("{}='{}'\n", name, value);
  SAKIA_TRY(Create(kSecretsFile, dotenv, 0600));
  SAKIA_TRY(Create(kServiceFile, service_config, 0644));
  SAKIA_TRY(Create(kSyncFile, StarterSyncConfig(preparation->tables, opened->default_schema()), 0644));
  PrintNextSteps(*preparation);
  return {};
}

}  // namespace sakia
