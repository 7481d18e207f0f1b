#include "cli/starter_files.h"

#include <algorithm>
#include <array>
#include <set>

#include "cli/terminal.h"
#include "postgres/sql.h"

namespace sakia {
namespace {

constexpr std::string_view kServiceConfig =
    R"(# The service config. Sakia's docs/configuration.md lists every key.
# `!env PS_NAME` takes a value from the environment or from .env, which keeps secrets out of this file.

# Use 0.0.0.0 to serve other machines, behind a proxy that speaks HTTPS.
host: 127.0.0.1
port: 8080

replication:
  connections:
    - type: {type}
      uri: !env PS_SOURCE_URI{tls}

# Without a `storage` section, synced data is kept in the folder sakia-data beside this file.

# Who syncs which rows. SIGHUP deploys a change.
sync_config:
  path: sync-config.yaml

# Clients present a JWT, whose `sub` claim is the user's id.
client_auth:
  audience: [sakia]
  # In production, name your sign-in provider's keys, and remove the development key.
  # jwks_uri: https://auth.example.com/.well-known/jwks.json
  jwks:
    keys:
      # `sakia token` and `sakia client` sign with this. Whoever has it can sync as any user.
      - kty: oct
        alg: HS256
        kid: development
        k: !env PS_JWT_SECRET

# For the status page at /status, and the admin API.
api:
  tokens:
    - !env PS_ADMIN_TOKEN

# telemetry:
#   prometheus_port: 9090
)";

constexpr std::string_view kSyncConfigStart =
    R"(# Who syncs which rows. Sakia's docs/sync-config.md describes the language.
#
# Nothing syncs yet. To turn a stream on, remove the `# ` before its three lines, and check its query:
# `SELECT *` sends every column, and auth.user_id() is the `sub` of the user's token.
config:
  edition: 3

streams:
)";

constexpr auto kOwnerColumns =
    std::to_array<std::string_view>({"user_id", "owner_id", "owner", "userId", "ownerId"});

bool Has(const TableSchema& table, std::string_view column) {
  return std::ranges::count(table.columns, column, &TableSchema::Column::name) > 0;
}

std::string StreamName(const TableName& table, std::string_view default_schema,
                       std::set<std::string>& taken) {
  std::string name = table.schema == default_schema ? table.name : table.schema + '_' + table.name;
  std::ranges::replace_if(name, [](unsigned char c) { return c >= 0x80 || std::isalnum(c) == 0; }, '_');
  while (!taken.insert(name).second) name += '_';
  return name;
}

// Where no column seems to name a user, the query is safe to turn on: it gives nobody anything.
std::string Suggestion(const TableSchema& table, std::string_view default_schema,
                       std::set<std::string>& taken) {
  using postgres::QuoteName;
  const auto* owner = std::ranges::find_if(kOwnerColumns, [&](auto column) { return Has(table, column); });
  std::string advice;
  if (owner == kOwnerColumns.end())
    advice += "\n  ## Replace `false` with who may see a row; `true` is every user.";
  if (!Has(table, "id") && !Has(table, "_id"))
    advice += "\n  ## Clients need a unique `id`, so also select something AS id.";
  const std::string query =
      fmt::format("SELECT *{} FROM {} WHERE {}", Has(table, "_id") ? ", _id AS id" : "",
                  table.name.schema == default_schema ? QuoteName(table.name.name) : QuoteName(table.name),
                  owner == kOwnerColumns.end() ? "false" : QuoteName(*owner) + " = auth.user_id()");
  // A plain scalar, unless a name holds something that means more in YAML, or would end the comment.
  const bool plain = Printable(query) == query && query.find_first_of("#:") == std::string::npos;
  return fmt::format("{}\n  # {}:\n  #   auto_subscribe: true\n  #   query: {}\n", advice,
                     StreamName(table.name, default_schema, taken),
                     plain ? query : Printable(JsonString(query)));
}

}  // namespace

std::string StarterServiceConfig(std::string_view source_type, std::string_view sslmode) {
  const std::string tls = fmt::format(
      "\n      # verify-full checks the server's certificate. Use disable only where the network is "
      "private.\n      {}",
      sslmode.empty() ? "# sslmode: verify-full" : fmt::format("sslmode: {}", sslmode));
  return fmt::format(kServiceConfig, fmt::arg("type", source_type),
                     fmt::arg("tls", source_type == "mongodb" ? "" : tls));
}

std::string StarterSyncConfig(std::span<const TableSchema> tables, std::string_view default_schema) {
  std::string text(kSyncConfigStart);
  std::set<std::string> taken;
  for (const TableSchema& table : tables) text += Suggestion(table, default_schema, taken);
  return text;
}

}  // namespace sakia
