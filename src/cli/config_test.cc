#include "cli/config.h"

#include <cstdlib>
#include <fstream>
#include <regex>

#include "base/bytes.h"
#include "base/testing.h"

namespace sakia {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::Pair;

constexpr std::string_view kFull = R"(# A config that also runs the official service.
host: 127.0.0.1
port: !env PS_PORT
telemetry: {disable_telemetry_sharing: true, prometheus_port: 9090}
replication:
  connections:
    - type: postgresql
      uri: postgres://a%20b:p%40ss+@[::1]:6543/d%2Fb?connect_timeout=7
      username: 12345
      sslmode: disable
      heartbeat_interval_seconds: !env PS_BEAT::number
      max_pool_size: 3
storage: {type: embedded, path: state}
sync_rules:
  path: sync.yaml
  exit_on_error: !env PS_EXIT::boolean
client_auth:
  audience: [app]
  jwks:
    keys:
      - {kty: oct, alg: HS256, kid: dev, k: c2VjcmV0}
api:
  tokens: [admin]
  parameters: {max_concurrent_connections: 5, max_buckets_per_connection: 6, max_parameter_query_results: 7,
               checkpoint_request_retention_minutes: 8}
system: {logging: {level: warn, format: json}}
)";

std::string Source(std::string_view keys) {
  return fmt::format("replication:\n  connections:\n    - {{type: postgresql, {}}}", keys);
}

class ConfigTest : public ::testing::Test {
 protected:
  ConfigTest() {
    std::string pattern = fs::temp_directory_path() / "sakia-config-XXXXXX";
    folder_ = mkdtemp(pattern.data());
  }
  ~ConfigTest() override { fs::remove_all(folder_); }

  std::string Write(std::string_view name, std::string_view text) const {
    std::ofstream(folder_ / name, std::ios::binary) << text;
    return folder_ / name;
  }

  Result<ServiceConfig> Load(std::string_view text) {
    return LoadConfig({Write("c.yaml", text)}, environment_, warnings_);
  }

  fs::path folder_;
  Environment environment_ = {
      {"PS_PORT", "9000"}, {"PS_BEAT", " 1e1 "}, {"PS_EXIT", "FALSE"}, {"PS_WORD", "secret"}};
  std::vector<std::string> warnings_;
};

TEST_F(ConfigTest, ReadsEverySettingHoweverTheFileWasSaved) {
  std::string windows = "\xEF\xBB\xBF";
  for (const char c : kFull) windows += c == '\n' ? "\r\n" : std::string(1, c);
  for (const std::string_view text : {kFull, std::string_view(windows)}) {
    const ServiceConfig config = Must(Load(text));
    const PostgresOptions& source = *config.source.postgres();
    EXPECT_EQ(fmt::format("{}:{}", config.server.host, config.server.port), "127.0.0.1:9000");
    EXPECT_EQ(fmt::format("{} {} {} {} {}", source.user, source.password, source.host, source.port,
                          source.database),
              "12345 p@ss+ ::1 6543 d/b");
    EXPECT_EQ(source.tls, PostgresOptions::Tls::kDisable);
    EXPECT_EQ(source.connect_timeout.count(), 7);
    EXPECT_EQ(config.heartbeat_interval.count(), 10);
    EXPECT_EQ(*config.storage.folder(), folder_ / "state");
    EXPECT_EQ(config.sync_config.path, folder_ / "sync.yaml");
    EXPECT_FALSE(config.exit_on_error);
    EXPECT_EQ(config.server.auth.keys.at(0).kid, "dev");
    EXPECT_THAT(config.server.auth.audiences, ElementsAre("app"));
    EXPECT_EQ(fmt::format("{} {} {} {}", config.server.max_connections, config.limits.max_buckets,
                          config.limits.max_lookup_results,
                          config.compaction.checkpoint_request_retention / std::chrono::minutes(1)),
              "5 6 7 8");
    EXPECT_EQ(config.log_level, LogLevel::kWarning);
    EXPECT_EQ(config.log_format, LogFormat::kJson);
    EXPECT_THAT(warnings_, IsEmpty());
  }
}

TEST_F(ConfigTest, HasSafeDefaults) {
  const ServiceConfig config = Must(Load(Source("uri: 'postgresql://u:p@h/d?sslmode=require'")));
  EXPECT_EQ(*config.storage.folder(), folder_ / "sakia-data");
  EXPECT_EQ(config.source.postgres()->tls, PostgresOptions::Tls::kVerifyFull);
  EXPECT_TRUE(config.exit_on_error);
  EXPECT_FALSE(config.sync_config.Read().ok());
}

TEST_F(ConfigTest, ReadsUrisAsLibpqDoes) {
  const auto read = [&](const std::string& uri) {
    return *Must(Load(Source("uri: '" + uri + "'"))).source.postgres();
  };
  const PostgresOptions several = read("postgres://u:a,b@one:1,[::1],three:3/d?sslmode=disable&schema=s");
  EXPECT_EQ(std::tie(several.host, several.port, several.password), std::tuple("one", 1, "a,b"));
  EXPECT_THAT(several.fallbacks,
              ElementsAre(::testing::FieldsAre("::1", 5432), ::testing::FieldsAre("three", 3)));
  EXPECT_EQ(several.tls, PostgresOptions::Tls::kDisable);

  const PostgresOptions local =
      read("postgresql:///?host=/run/pg&port=7&dbname=d&user=u&password=a+b&options=-c%20x%3D1");
  EXPECT_EQ(std::tie(local.host, local.port, local.database, local.user, local.password, local.settings),
            std::tuple("/run/pg", 7, "d", "u", "a+b", "-c x=1"));
  EXPECT_EQ(read("postgresql://u@%2Frun%2Fpg/d").host, "/run/pg");
}

TEST_F(ConfigTest, NamesThePlaceCauseAndCureButNoSecret) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "c.yaml:1:1: the config must be a map"},
      {"port: 1\nport: 2", "c.yaml:2:1: the key `port` is repeated"},
      {"port: secret", "c.yaml:1:7: `port` must be a whole number from 0 to 65535"},
      {"port: 65536\nhost: []", "c.yaml:2:7: `host` must be a single value"},
      {"port: 65536\nhost: []", "c.yaml:1:7: `port` must be"},
      {"port: !env PS_MISSING", "reads PS_MISSING, which is not set"},
      {"port: !env secret", "starts with PS_"},
      {"port: !env PS_WORD::number", "reads PS_WORD, which must be a number"},
      {"port: !env PS_WORD::boolean", "must be true or false"},
      {"port: !env PS_WORD::float", "unknown cast"},
      {"host: !secret", "has a tag other than `!env`"},
      {"storage: {type: mongodb, password: secret}", "`storage` needs a `uri`"},
      {"storage: {type: mongodb, uri: u, bulk_read_preference: secret}", "secondaryPreferred"},
      {"storage: {type: postgresql, uri: 'postgres://u:secret@h'}", "`storage` has no database"},
      {"compaction: {max_wait_seconds: 1}", "has `max_wait_seconds` below `min_wait_seconds`"},
      {"compaction: {duty_percent: 0}", "must be a whole number from 1 to 100"},
      {"storage: {object_storage: {type: s3, secret_access_key: secret}}", "needs a `bucket`"},
      {"storage: {object_storage: {type: s3, bucket: b}}", "AWS_ACCESS_KEY_ID"},
      {"storage: {object_storage: {type: s3, bucket: b, region: 'secret/'}}", "like eu-west-1"},
      {R"(storage: {object_storage: {type: s3, bucket: b, access_key_id: "secret\nx: y"}})", "line break"},
      {"storage: secret", "`storage` must be a map"},
      {"sync_config: {path: a}\nsync_rules: {path: a}", "Keep one"},
      {"replication: {connections: {type: postgresql}}", "must be a list"},
      {"replication: {connections: [{type: mssql}]}", "is mssql, which is not supported."},
      {"replication: {connections: [{type: convex}]}", "is convex, which is not supported."},
      {"replication: {connections: [{type: mysql, uri: 'mysql://u:secret/x@h/d'}]}", "is not like mysql://"},
      {"replication: {connections: [{type: mysql, uri: 'mysql://u:secret@h'}]}", "has no database"},
      {"replication: {connections: [{type: mongodb, uri: u, post_images: secret}]}", "auto_configure"},
      {"replication: {connections: [{}, {}]}", "is a second source"},
      {Source("uri: 'mysql://u:secret@h/d'"),
       "c.yaml:3:31: `replication.connections[0].uri` must start with"},
      {Source("uri: 'postgres://u:secret@x@h/d'"), "Percent-encode"},
      {Source("uri: 'postgres://u:12/secret@h/d'"), "Percent-encode"},
      {Source("uri: 'postgres://u:secret@h:70000/d'"), "PSYNC_S1109"},
      {Source("uri: 'postgres://u:secret%00@h/d'"), "NUL"},
      {Source("uri: 'postgres://u:secret@h'"), "has no database"},
      {Source("database: d, username: u"), "has no host"},
      {Source("sslmode: prefer"), "must be one of: verify-full, verify-ca, require, disable"},
      {Source("sslmode: verify-ca"), "PSYNC_S1104"},
      {Source("cacert: /secret.pem"), "not a path"},
      {Source("slot_name_prefix: A-"), "lower-case"},
      {"client_auth:\n  jwks:\n    keys:\n      - {kty: oct, k: secret!}",
       "c.yaml:4:9: `client_auth.jwks.keys[0]` cannot"}};
  for (const auto& [text, expected] : cases) {
    const std::string message(Load(text).status().message());
    EXPECT_THAT(message, HasSubstr(expected)) << text;
    EXPECT_THAT(std::regex_replace(message, std::regex("`secret_access_key`"), ""), Not(HasSubstr("secret")));
  }
}

TEST_F(ConfigTest, WarnsOfUnknownKeys) {
  ASSERT_OK(Load("prot: 1\nclient_auth: {audiences: [a], 'supabase_jwt_secret:hidden': }\nzzz: 1").status());
  EXPECT_THAT(
      warnings_,
      ElementsAre(EndsWith("c.yaml:1:1: `prot` is not a known key, and is ignored. Did you mean `port`?"),
                  EndsWith("`zzz` is not a known key, and is ignored"), EndsWith("Did you mean `audience`?"),
                  HasSubstr("`client_auth.supabase_jwt_secret...` is not")));
}

TEST_F(ConfigTest, FindsFilesInTheOfficialOrder) {
  const std::string file =
      Write("a.json", R"({"port": 1, "sync_config": {"path": "s.yaml", "content": "inline"}})");
  const auto load = [&](const ConfigFlags& flags) {
    return Must(LoadConfig(flags, environment_, warnings_));
  };
  environment_["POWERSYNC_CONFIG_PATH"] = Write("b.yaml", "port: 2\nsync_config: {content: inline}");
  EXPECT_EQ(load({}).server.port, 2);
  EXPECT_EQ(Must(load({}).sync_config.Read()), "inline");
  EXPECT_EQ(load({file}).server.port, 1);
  EXPECT_THAT(std::string(load({file}).sync_config.Read().status().message()),
              HasSubstr("s.yaml: No such file"));
  Write("s.yaml", "from the file");
  EXPECT_EQ(Must(load({file}).sync_config.Read()), "from the file");

  environment_["POWERSYNC_CONFIG_B64"] = Base64("port: 3");
  environment_["POWERSYNC_SYNC_RULES_B64"] = Base64("old");
  EXPECT_EQ(load({file}).server.port, 3);
  EXPECT_EQ(Must(load({}).sync_config.Read()), "old");
  environment_["POWERSYNC_SYNC_CONFIG_B64"] = Base64("new");
  EXPECT_EQ(Must(load({}).sync_config.Read()), "new");
  const ServiceConfig flagged = load({file, Base64("port: 4"), Base64("flag")});
  EXPECT_EQ(flagged.server.port, 4);
  EXPECT_EQ(Must(flagged.sync_config.Read()), "flag");

  EXPECT_THAT(std::string(LoadConfig({folder_}, {}, warnings_).status().message()),
              HasSubstr("Is a directory"));
  EXPECT_THAT(std::string(LoadConfig({"", "port: 1"}, {}, warnings_).status().message()),
              HasSubstr("not base64"));
}

TEST_F(ConfigTest, VariablesOverrideLogging) {
  environment_ = {{"NODE_ENV", "production"}, {"PS_LOG_LEVEL", "debug"}};
  const ServiceConfig config = Must(Load("system: {logging: {level: error}}"));
  EXPECT_EQ(config.log_level, LogLevel::kDebug);
  EXPECT_EQ(config.log_format, LogFormat::kJson);
}

TEST(DotEnv, ReadsQuotesAndComments) {
  EXPECT_THAT(
      ParseDotEnv("\xEF\xBB\xBF"
                  "A=1 # note\r\n# B=2\r\nexport C = 'x#=y'\nnoise\nD=\"a\\nb\nc\" # note\nE=\nF=\"open"),
      ElementsAre(Pair("A", "1"), Pair("C", "x#=y"), Pair("D", "a\nb\nc"), Pair("E", ""),
                  Pair("F", "\"open")));
}

}  // namespace
}  // namespace sakia
