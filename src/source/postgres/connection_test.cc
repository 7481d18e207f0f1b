#include <cstdlib>
#include <future>

#include "postgres/errors.h"
#include "source/postgres/test_relay.h"
#include "source/postgres/testing.h"

namespace sakia::postgres {
namespace {

using testing::ElementsAre;
using Tls = PostgresOptions::Tls;

using ConnectionTest = PostgresTest;

TEST_F(ConnectionTest, NamesTheCureForWhatTheDatabaseLacks) {
  UseRole("");
  const std::vector<std::pair<std::string, std::string>> steps = {
      {"SELECT", "CREATE PUBLICATION powersync"},
      {"CREATE PUBLICATION powersync WITH (publish = 'insert, update, delete')", "SET (publish = "},
      {"DROP PUBLICATION powersync; CREATE PUBLICATION powersync WITH (publish_via_partition_root)",
       "publish_via_partition_root = false"},
      {"ALTER PUBLICATION powersync SET (publish_via_partition_root = false)", "ALTER ROLE ... REPLICATION"},
      {"DROP ROLE " + role, "Check the user name"},
  };
  for (const auto& [sql, cure] : steps) {
    Sql(sql);
    EXPECT_TRUE(Fails(Reconnect(), Code::kMisconfigured, cure)) << sql;
  }
}

TEST_F(ConnectionTest, TextInTheOptionsStaysText) {
  Connect("");
  const PostgresOptions good = options;
  for (const std::string& database : {"dbname=" + good.database, "x\\' dbname='" + good.database}) {
    options.database = database;
    EXPECT_TRUE(Fails(Reconnect(), Code::kMisconfigured, database + "\" does not exist"));
  }
  options = good;
  options.host += "," + good.host;
  EXPECT_TRUE(Fails(Reconnect(), Code::kMisconfigured, "one name or IP address"));
}

// NOLINTBEGIN(concurrency-mt-unsafe): no other thread is running.
TEST_F(ConnectionTest, IgnoresTheEnvironment) {
  Connect("CREATE TABLE t (at timestamptz PRIMARY KEY); INSERT INTO t VALUES ('2040-05-06 07:08:09+00')");
  const std::vector<std::pair<const char*, const char*>> variables = {
      {"PGHOSTADDR", "not an address"},    {"PGDATABASE", "other"},         {"PGSSLMODE", "require"},
      {"PGOPTIONS", "-c nonsense=1"},      {"PGTZ", "Asia/Tokyo"},          {"PGDATESTYLE", "German"},
      {"PGTARGETSESSIONATTRS", "standby"}, {"PGCHANNELBINDING", "require"}, {"PGCLIENTENCODING", "LATIN1"}};
  for (const auto& [name, value] : variables) setenv(name, value, 1);
  const Status connected = Reconnect();
  for (const auto& [name, value] : variables) unsetenv(name);
  ASSERT_OK(connected);
  EXPECT_THAT(Copy("t").keys, ElementsAre("2040-05-06 07:08:09+00"));
}
// NOLINTEND(concurrency-mt-unsafe)

TEST_F(ConnectionTest, ConnectsAgainAfterAnOutage) {
  Connect("");
  const std::string ours =
      " FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'sakia'";
  const Position before = Must(source->Head());
  Sql("SELECT pg_terminate_backend(pid)" + ours);
  WaitFor("SELECT count(*) = 0" + ours);
  ASSERT_OK(source->Mark());
  EXPECT_GT(Must(source->Head()), before);
}

TEST_F(ConnectionTest, GivesUpOnADeadLink) {
  std::optional<TestRelay> relay(options);
  options.host = "127.0.0.1";
  options.port = relay->port();
  options.connect_timeout = std::chrono::seconds(2);
  Connect("");
  relay->Freeze();
  EXPECT_TRUE(Fails(source->Head().status(), Code::kUnavailable, "has not answered"));
  ASSERT_OK(source->Head().status());

  relay->Freeze();
  auto outcome = std::async(std::launch::async, [&] { return session->ReadCatalog().status(); });
  SleepFor(Duration(20), {});
  stop.request_stop();
  EXPECT_TRUE(Fails(outcome.get(), Code::kCancelled));

  relay.reset();
  EXPECT_TRUE(Fails(source->Mark(), Code::kUnavailable, "Check the host and port"));
}

TEST_F(ConnectionTest, VerifiesCertificates) {
  Connect("CREATE TABLE t (id int PRIMARY KEY, skip text); INSERT INTO t SELECT generate_series(1, 50000)");
  const Credentials server = Credentials::Make("db.test");
  const Credentials client = Credentials::Make("client");
  const Credentials stranger = Credentials::Make("stranger");
  const TestRelay relay(options, &server, &client);
  options.host = "127.0.0.1";
  options.port = relay.port();

  struct Case {
    Tls tls;
    std::string name;
    std::string authority;
    Credentials client;
    std::string refusal;
  };
  const std::vector<Case> cases = {
      {Tls::kVerifyFull, "db.test", server.certificate, client, ""},
      {Tls::kVerifyCa, "", server.certificate, client, ""},
      {Tls::kUnverified, "", "", client, ""},
      {Tls::kVerifyFull, "", server.certificate, client, "tls_servername"},
      {Tls::kVerifyFull, "db.test", "", client, "Set cacert"},
      {Tls::kVerifyCa, "", "", client, "Set cacert"},
      {Tls::kVerifyCa, "", stranger.certificate, client, "Set cacert"},
      {Tls::kVerifyCa, "", "/a/path.pem", client, "as PEM text"},
      {Tls::kVerifyCa, "", server.certificate, {}, "client_certificate"},
      {Tls::kVerifyCa, "", server.certificate, stranger, "client_certificate"},
      {Tls::kVerifyCa, "", server.certificate, {client.certificate, stranger.key}, "client_private_key"},
  };
  for (const Case& test : cases) {
    SCOPED_TRACE(&test - cases.data());
    options.tls = test.tls;
    options.tls_server_name = test.name;
    options.ca_certificate = test.authority;
    options.client_certificate = test.client.certificate;
    options.client_private_key = test.client.key;
    if (test.refusal.empty()) {
      ASSERT_OK(Reconnect());
      EXPECT_EQ(Copy("t").keys.size(), 50000);
    } else {
      EXPECT_TRUE(Fails(Reconnect(), Code::kMisconfigured, test.refusal));
    }
  }
}

// Refusals that the tests' server, which trusts everyone, cannot be made to give.
TEST(ErrorsTest, TellsOutagesFromMistakes) {
  const auto refused = [](std::string_view why) {
    return ConnectError(
        fmt::format("connection to server at \"::1\", port 5432 failed: {}\nLOCATION:  x\n", why), false);
  };
  EXPECT_EQ(refused("FATAL:  28P01: password authentication failed for user \"u\"").message(),
            "password authentication failed for user \"u\". Check the user name and password.");
  EXPECT_TRUE(Fails(refused("SCHWERWIEGEND:  28P01: nein"), Code::kMisconfigured, "password"));
  EXPECT_TRUE(Fails(refused("fe_sendauth: no password supplied"), Code::kMisconfigured, "Set a password"));
  EXPECT_TRUE(Fails(refused("FATAL:  08P01: unsupported startup parameter: options"), Code::kMisconfigured,
                    "pooler"));
  EXPECT_TRUE(Fails(refused("FATAL:  57P03: the database system is starting up"), Code::kUnavailable));
  EXPECT_TRUE(Fails(refused("SSL SYSCALL error: EOF detected"), Code::kUnavailable));
  EXPECT_TRUE(Fails(StatementError("53400", "all replication slots are in use"), Code::kMisconfigured,
                    "max_replication_slots"));
}

}  // namespace
}  // namespace sakia::postgres
