// The command line. The doorway to CLI11.
#include <CLI/CLI.hpp>

#include <cstdio>
#include <string>
#include <vector>

#include "base/log.h"
#include "base/version.h"
#include "cli/client.h"
#include "cli/compact.h"
#include "cli/config.h"
#include "cli/explain.h"
#include "cli/init.h"
#include "cli/lifecycle.h"
#include "cli/start.h"
#include "cli/status.h"
#include "cli/store_command.h"
#include "cli/terminal.h"
#include "cli/token.h"
#include "cli/validate.h"

namespace sakia {
namespace {

// In reverse, as CLI11 takes them. It cannot spell the official one-dash flags, so they become their long
// forms.
std::vector<std::string> Arguments(int argc, char** argv) {
  std::vector<std::string> arguments;
  for (int i = argc - 1; i > 0; --i) {
    std::string& argument = arguments.emplace_back(argv[i]);
    const std::string flag = argument.substr(0, argument.find('='));
    if (flag == "-c64") argument.replace(0, flag.size(), "--config-base64");
    if (flag == "-sync64") argument.replace(0, flag.size(), "--sync-base64");
  }
  return arguments;
}

CLI::App& AddCommand(CLI::App& app, const char* name, const char* description, ConfigFlags& flags) {
  CLI::App& command = *app.add_subcommand(name, description);
  command.add_option("-c,--config-path", flags.path, "The service config (default: powersync.yaml)")
      ->type_name("FILE");
  command.add_option("--config-base64", flags.base64, "The service config itself, in base64; also -c64");
  command.add_option("--sync-base64", flags.sync_base64, "The sync config itself, in base64; also -sync64");
  return command;
}

void AddSeconds(CLI::App& command, const char* flag, std::chrono::seconds& setting, const char* description) {
  command
      .add_option_function<int>(
          flag, [&setting](int seconds) { setting = std::chrono::seconds(seconds); },
          fmt::format("{} (default: {})", description, setting.count()))
      ->type_name("SECONDS")
      ->check(CLI::Range(1, 86'400).description(""));
}

void AddIdentity(CLI::App& command, TokenOptions& identity) {
  command.add_option("--sub", identity.subject, "The user's id (default: dev)")->type_name("USER");
  command.add_option("--claims", identity.claims, "More claims, as an object")->type_name("JSON");
}

void AddRequest(CLI::App& command, ClientOptions& options) {
  AddIdentity(command, options.identity);
  command.add_option("--parameters", options.parameters, "Connection parameters, as an object")
      ->type_name("JSON");
  command.add_option("--subscribe", options.subscriptions, "A stream, with its parameters; may be repeated")
      ->type_name("NAME[=JSON]")
      ->allow_extra_args(false);
  command.add_flag("--no-defaults", options.skip_defaults, "Leave out the auto_subscribe streams");
}

void AddClientOptions(CLI::App& command, ClientOptions& options) {
  AddRequest(command, options);
  command.add_option("--url", options.url, "The server (default: where the config listens)")
      ->type_name("URL");
  command.add_option("--token", options.token, "A token to use in place of a development one")
      ->type_name("JWT")
      ->excludes("--sub", "--claims");
  command.add_flag("-f,--follow", options.follow, "Go on printing changes");
  AddSeconds(command, "--timeout", options.timeout, "How long to wait for the server");
}

void AddCompactOptions(CLI::App& command, CompactOptions& options) {
  CompactionRequest& request = options.request;
  const CLI::Option* parameter_indexes =
      command.add_flag("-p,--parameter-indexes,!--no-parameter-indexes", request.parameter_indexes,
                       "Compact parameter indexes (the default, unless buckets are named)");
  command.add_flag("!--no-bucket-data", request.bucket_data, "Leave bucket data alone");
  command
      .add_option_function<std::string>(
          "-b,--buckets",
          [&request, parameter_indexes](const std::string& list) {
            request.buckets = SplitBucketNames(list);
            if (parameter_indexes->empty()) request.parameter_indexes = false;
          },
          "Only these buckets, by full name, with commas between")
      ->type_name("NAMES")
      ->excludes("--no-bucket-data");
  command.add_flag("--incremental-only")->description("Has no effect: every run is incremental");
  command.add_flag("--continuous", options.continuous, "Keep compacting, on the configured schedule")
      ->excludes("--buckets");
  command
      .add_flag("--powersync-storage", options.powersync_storage,
                "Compact the parameter indexes of the PowerSync Service's own MongoDB storage")
      ->excludes("--buckets");
  command.add_flag("--dry-run", options.dry_run, "Count what would be deleted there, and write nothing")
      ->needs("--powersync-storage")
      ->excludes("--continuous");
}

// For commands whose standard output is their result.
Result<ServiceConfig> LoadAndTell(const ConfigFlags& flags) {
  SAKIA_ASSIGN(const Environment environment, LoadEnvironment());
  std::vector<std::string> warnings;
  Result<ServiceConfig> config = LoadConfig(flags, environment, warnings);
  for (const std::string& warning : warnings) Tell(warning);
  return config;
}

Result<Roles> RolesOf(std::string_view runner, const StorageConfig& storage) {
  if (runner.empty() || runner == "unified") return Roles();
  if (runner != "api" && runner != "sync") {
    return Error(Code::kMisconfigured, "-r and PS_RUNNER_TYPE must be unified, api or sync");
  }
  if (storage.folder() != nullptr) {
    return Error(Code::kMisconfigured,
                 "one process owns the embedded store, so it must be the unified runner. Remove -r and "
                 "PS_RUNNER_TYPE, or set storage.type to postgresql or mongodb");
  }
  return Roles{.serves = runner == "api", .replicates = runner == "sync"};
}

// Gives the exit code, if the config is good. Sets up the log, and sends the warnings there.
Result<int> Start(const ConfigFlags& flags, const std::string& runner) {
  SAKIA_ASSIGN(Environment environment, LoadEnvironment());
  std::vector<std::string> warnings;
  const Result<ServiceConfig> config = LoadConfig(flags, environment, warnings);
  if (config.ok()) ConfigureLog(config->log_level, config->log_format);
  for (const std::string& warning : warnings) Log(LogLevel::kWarning, warning);
  SAKIA_TRY(config.status());
  SAKIA_ASSIGN(const Roles roles,
               RolesOf(runner.empty() ? environment["PS_RUNNER_TYPE"] : runner, config->storage));
  return RunStart(*config, roles);
}

Status WithConfig(const ConfigFlags& flags, const std::function<Status(const ServiceConfig&)>& command) {
  SAKIA_ASSIGN(const ServiceConfig config, LoadAndTell(flags));
  return command(config);
}

Status PrintToken(const ConfigFlags& flags, const TokenOptions& options) {
  SAKIA_ASSIGN(const ServiceConfig config, LoadAndTell(flags));
  SAKIA_ASSIGN(const std::string token, MakeToken(config.server.auth, options));
  std::puts(token.c_str());
  return {};
}

Status Sync(const ConfigFlags& flags, const ClientOptions& options) {
  if (!options.url.empty() && !options.token.empty()) return RunClient(options, {});
  SAKIA_ASSIGN(const ServiceConfig config, LoadAndTell(flags));
  return RunClient(options, config.server);
}

Status RunCommand(const ConfigFlags& flags, const Result<std::string>& command) {
  SAKIA_TRY(command.status());
  SAKIA_ASSIGN(const ServiceConfig config, LoadAndTell(flags));
  return RunOnStore(config, *command);
}

Status Compact(const ConfigFlags& flags, const CompactOptions& options) {
  if (!options.powersync_storage) return RunCommand(flags, EncodeCompact(options));
  if (!options.request.parameter_indexes)
    return Error(Code::kInvalid,
                 "--powersync-storage compacts only parameter indexes. Leave out --no-parameter-indexes.");
  SAKIA_ASSIGN(const Environment environment, LoadEnvironment());
  SAKIA_ASSIGN(const ServiceConfig config, LoadStorageConfig(flags, environment));
  return CompactPowerSyncStorage(config, options);
}

int ExitCode(const Status& status) {
  Tell(status.message());
  return status.ok() ? 0 : 1;
}

int StartupExitCode(const Result<int>& outcome) {
  Tell(outcome.status().message());
  return outcome.ok() ? *outcome : kExitStartupError;
}

int Main(int argc, char** argv) {
  CLI::App app("Sakia keeps SQLite databases on users' devices in step with a server database.", "sakia");
  app.set_version_flag("--version", fmt::format("sakia {}", kVersion));
  app.require_subcommand(0, 1);
  ConfigFlags flags;

  InitOptions init_options;
  CLI::App& init =
      *app.add_subcommand("init", "Check a database, and write starter config files for it here");
  init.add_option("URI", init_options.uri,
                  "As postgresql://user:password@host/database, or mongodb://... or mysql://...")
      ->required();
  init.add_option("--sslmode", init_options.sslmode,
                  "Default: disable on this machine, and otherwise verify-full")
      ->check(CLI::IsMember({"verify-full", "require", "disable"}));

  std::string runner;
  CLI::App& start = AddCommand(app, "start", "Replicate from the source and serve clients", flags);
  start.add_option("-r,--runner-type", runner,
                   "`api` only serves, `sync` only replicates (default: unified)");

  std::string status_url;
  CLI::App& status = AddCommand(app, "status", "Show streams, lag, clients, backlog and problems", flags);
  status.add_option("--url", status_url, "The server (default: the config's own)")->type_name("URL");

  const CLI::App& test_connection =
      AddCommand(app, "test-connection", "Check that the storage and the source can be used", flags);

  CompactOptions compact_options;
  CLI::App& compact = AddCommand(app, "compact", "Compact now, also while the server runs", flags);
  AddCompactOptions(compact, compact_options);

  std::string direction;
  CLI::App& migrate =
      AddCommand(app, "migrate", "Create the storage's schema, or remove an unused one", flags);
  migrate.add_option("direction", direction)->required()->check(CLI::IsMember({"up", "down"}));

  std::string consent;
  CLI::App& teardown = AddCommand(app, "teardown", "Drop the replication slots and all stored data", flags);
  teardown.add_option("TEARDOWN", consent, "That very word, to confirm");

  TokenOptions token_options;
  CLI::App& token =
      AddCommand(app, "token", "Print a development JWT, signed with the config's secret", flags);
  AddIdentity(token, token_options);
  AddSeconds(token, "--ttl", token_options.lifetime, "How long it is valid");

  ClientOptions client_options;
  CLI::App& client = AddCommand(app, "client", "Sync as a user, verify checksums and print the rows", flags);
  AddClientOptions(client, client_options);

  const CLI::App& validate = AddCommand(
      app, "validate", "Check both config files, and the tables and columns that they name", flags);

  bool list_all = false;
  CLI::App& explain =
      AddCommand(app, "explain", "Show a user's buckets and rows, and the lookups behind them", flags);
  AddRequest(explain, client_options);
  explain.add_flag("--all", list_all, "List every lookup and bucket, not only each stream's ten largest");

  try {
    app.parse(Arguments(argc, argv));
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 1;
  }
  if (start.parsed()) return StartupExitCode(Start(flags, runner));
  if (init.parsed()) return ExitCode(RunInit(init_options));
  if (status.parsed())
    return ExitCode(
        WithConfig(flags, [&](const ServiceConfig& config) { return RunStatus(config, status_url); }));
  if (test_connection.parsed()) return ExitCode(WithConfig(flags, TestConnection));
  if (migrate.parsed()) return ExitCode(WithConfig(flags, direction == "up" ? MigrateUp : MigrateDown));
  if (teardown.parsed() && consent == "TEARDOWN") return ExitCode(WithConfig(flags, TearDown));
  if (teardown.parsed()) {
    return StartupExitCode(
        Error(Code::kInvalid,
              "this deletes all stored data. To confirm, run `sakia teardown TEARDOWN` (PSYNC_S0102)"));
  }
  if (compact.parsed()) return ExitCode(Compact(flags, compact_options));
  if (explain.parsed()) return ExitCode(RunCommand(flags, EncodeExplain(client_options, list_all)));
  if (validate.parsed()) return ExitCode(RunValidate(flags));
  if (token.parsed()) return ExitCode(PrintToken(flags, token_options));
  if (client.parsed()) return ExitCode(Sync(flags, client_options));
  std::fputs(app.help().c_str(), stderr);
  return 1;
}

}  // namespace
}  // namespace sakia

// NOLINTNEXTLINE(bugprone-exception-escape): what Main leaves uncaught is a bug, and should abort.
int main(int argc, char** argv) { return sakia::Main(argc, argv); }
