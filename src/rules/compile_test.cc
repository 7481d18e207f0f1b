// What compiling a sync config reports, and the parts of a plan that are stored.
#include "base/testing.h"
#include "rules/limits.h"
#include "rules/row_evaluator.h"
#include "rules/testing.h"

namespace sakia::rules {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;

// One "line:column: level: message" a line.
std::string Problems(std::string_view config) {
  std::vector<Diagnostic> diagnostics;
  const bool compiled = Plan::Compile(config, "public", diagnostics) != nullptr;
  EXPECT_EQ(compiled, std::ranges::count(diagnostics, true, &Diagnostic::fatal) == 0);
  std::string lines;
  for (const auto& [fatal, position, message] : diagnostics) {
    lines +=
        fmt::format("{}:{}: {}: {}\n", position.line, position.column, fatal ? "error" : "warning", message);
  }
  return lines;
}

struct ProblemCase {
  std::string config;
  std::string_view message;  // A part of it.
};

void ExpectErrors(const std::vector<ProblemCase>& cases) {
  for (const auto& [config, message] : cases) {
    EXPECT_THAT(CompilePlan(config, "public", "config").status().message(), HasSubstr(message))
        << config.substr(0, 300);
  }
}

std::string Data(std::string_view query) { return Buckets({"SELECT request.user_id() AS k"}, query); }
std::string Parameters(const std::string& query) {
  return Buckets({query}, "SELECT id FROM t WHERE a = bucket.k");
}

TEST(CompileTest, RefusesWhatEdition3CannotSync) {
  ExpectErrors({
      {Edition3("SELECT id FROM t WHERE a NOT IN (SELECT a FROM m)"), "never under NOT"},
      {Edition3("SELECT id FROM t WHERE NOT (b OR auth.user_id() IN (SELECT a FROM m))"), "never under NOT"},
      {Edition3("SELECT id FROM t WHERE (a IN (SELECT a FROM m)) IS FALSE"), "only stand under AND and OR"},
      {Edition3("SELECT id FROM t WHERE NOT (a IN auth.parameter('list'))"), "found by equal keys"},
      {Edition3("SELECT id FROM t WHERE a != auth.user_id()"), "found by equal keys"},
      {Edition3("SELECT id FROM t WHERE a || auth.user_id() = b"), "move the other value"},
      {Edition3("SELECT id FROM t WHERE auth.user_id() IN '[\"a\"]'"), "write value IN ARRAY"},
      {Edition3("SELECT t.id FROM t, unnest(t.list) AS e"), "the only table function is json_each"},
      {Edition3("SELECT FROM t"), "selects no column"},
      {Edition3("SELECT id, coalesce(a, b) AS c FROM t"), "use ifnull"},
      {Edition3("SELECT id, user FROM t"), "needs quotes"},
      {Edition3("SELECT id FROM t WHERE a = bucket.k"), "belongs to bucket_definitions"},
      {"with: {unused: SELECT * FROM m}\n" + Edition3("SELECT id FROM t"), "cannot select *"},
  });
}

TEST(CompileTest, RefusesWhatEdition2Lacks) {
  const auto lookup = [](std::string_view where) {
    return Edition2(fmt::format("SELECT id FROM t WHERE a IN (SELECT a FROM m WHERE {})", where));
  };
  ExpectErrors({
      {Edition2("SELECT id FROM t WHERE a IS NOT TRUE"), "set `edition: 3`"},
      {Edition2("SELECT id FROM t WHERE a IN ARRAY[1]"), "set `edition: 3`"},
      {Edition2("SELECT id, t.table_name() AS n FROM t"), "set `edition: 3`"},
      {Edition2("SELECT id, a && b AS c FROM t"), "&& outside WHERE"},
      {Edition2("SELECT id, a ->> 0 AS c FROM t"), "single quotes"},
      {Edition2("SELECT id, a + 1 FROM t"), "needs a name"},
      {Edition2("SELECT id FROM t; SELECT id FROM m"), "one statement"},
      {Edition2("SELECT id FROM t WHERE NOT a != auth.user_id()"), "found by equal keys"},
      {Edition2("SELECT id FROM t WHERE 1 IN (SELECT a FROM m WHERE b = auth.user_id())"),
       "only a value of the row"},
      {Edition2("SELECT id FROM t WHERE a IN (SELECT value FROM json_each(auth.parameter('a')))"),
       "a function in FROM"},
      {lookup("b = 1"), "must match a column with a request value"},
      {lookup("b IN auth.parameter('list')"), "`value IN column`"},
      {lookup("b = auth.user_id() OR c"), "joined by AND"},
      {lookup("b = auth.user_id() AND c = t.c"), "sees only its own table"},
  });
}

TEST(CompileTest, RefusesBucketQueriesThatLeaveAKeyOpen) {
  ExpectErrors({
      {Data("SELECT id FROM t"), "add `column = bucket.k`"},
      {Data("SELECT id FROM t WHERE a = bucket.k AND b = bucket.other"), "select no key of this name"},
      {Data("SELECT id FROM t WHERE a = bucket.k OR b"), "both sides of an OR"},
      {Data("SELECT id FROM t WHERE a = bucket.k AND bucket.k"), "a key can only be used as"},
      {Data("SELECT id FROM t WHERE a = bucket.k AND bucket.k = bucket.k"), "a key can only be used as"},
      {Data("SELECT id FROM t WHERE NOT NOT a = bucket.k"), "never under NOT"},
      {Data("SELECT id FROM t WHERE bucket.k IN a AND bucket.k IN b"), "only one IN"},
      {Data("SELECT id FROM t WHERE a = bucket.k AND b = user_parameters.b"), "only a parameter query"},
      {Data("SELECT value AS id FROM json_each('[]')"), "must read a table"},
      {Parameters("SELECT bucket.k"), "only a data query"},
      {Parameters("SELECT request.user_id()"), "needs a name"},
      {Parameters("SELECT k FROM m WHERE a > request.user_id()"), "found by equal keys"},
      {Parameters("SELECT k FROM m WHERE a = request.user_id() OR token_parameters.admin"),
       "both sides of an OR"},
      {Parameters("SELECT k FROM m WHERE a = request.user_id() OR b = token_parameters.user_id"),
       "both sides of an OR"},
      {Parameters("SELECT k || request.user_id() AS k FROM m"), "cannot compute"},
      {Parameters("SELECT 1 AS k, 2 AS k"), "selected twice"},
      {Parameters("SELECT 1 AS k, 1.5 AS _priority"), "0, 1, 2 or 3"},
  });
}

TEST(CompileTest, RefusesABadDocument) {
  ExpectErrors({
      {"", "a sync config is a map"},
      {"config: {edition: 2}", "nothing to sync"},
      {"streams: {s: {query: SELECT * FROM t}}", "add `config: {edition: 3}`"},
      {"config: {edition: 3}\n" + Buckets({}, "SELECT * FROM t"), "edition 3 has no bucket_definitions"},
      {Edition2("SELECT * FROM t") + Buckets({}, "SELECT * FROM t"), "rename one"},
      {"config: {timestamp_max_precision: seconds}\nbucket_definitions: {}", "needs timestamps_iso8601"},
      {"config: {edition: 3, unstable_sqlite_expression_engine: true}\nstreams: {}", "one evaluator"},
      {"bucket_definitions: {b: {parameters: [], data: []}}", "to sync the data to everyone"},
      {"bucket_definitions: {a: &a {data: []}, b: *a}", "aliases are not supported"},
      {"bucket_definitions: {}\nevent_definitions: {e: {payloads: [SELECT a % 2 AS b FROM t]}}",
       "only for edition 3"},
  });
}

TEST(CompileTest, WarnsAndCarriesOn) {
  const std::vector<ProblemCase> cases = {
      {Edition3("SELECT id FROM t WHERE a = connection.parameter('a')"), "any client can get these rows"},
      {Parameters("SELECT user_parameters.k"), "any client can get these rows"},
      {Edition3("SELECT id, a + 1 FROM t"), "named by its text"},
      {Edition3("SELECT a AS b, * FROM t"), "* overwrites"},
      {Edition3("SELECT x.id FROM t x JOIN m ON m.a = x.a"), "a table called `x`"},
      {Edition3("SELECT id, t.table_suffix() AS s FROM t"), "does not end in %"},
      {Edition3("SELECT id FROM t; SELECT id FROM m"), "only the first statement"},
      {Edition3("SELECT id FROM t WHERE auth.user_id() IN (SELECT 'ann' FROM m)"),
       "ignored even if it is empty"},
      {"config: {edition: 3}\nstreams:\n  s:\n    query: SELECT id FROM t -- mine\n      WHERE a = "
       "auth.user_id()",
       "part of the comment"},
      {"with: {c: SELECT a FROM m}\n" + Edition3("SELECT id FROM t"), "never used"},
      {"with: {m: SELECT a FROM m}\n" + Edition3("SELECT id FROM t WHERE a IN m"), "hides the table"},
      {"with: {c: SELECT a FROM m, d: SELECT a FROM c}\n" + Edition3("SELECT id FROM t WHERE a IN d"),
       "one CTE cannot use another"},
      {"config: {edition: 3, storage_version: 3}\nstreams: {}", "has no effect"},
      {Edition2("SELECT id FROM t"), "move to `edition: 3`"},
      {Edition2("SELECT id FROM t WHERE a = subscription.parameter('a')"), "NULL under auto_subscribe"},
      {Parameters("SELECT value AS k FROM json_each(request.jwt(), '$.a')"), "extra ones are ignored"},
      {Buckets({}, "SELECT id FROM Todos"), "read in lower case"},
      {Buckets({}, "SELECT id, upper() AS a FROM t"), "missing ones are NULL"},
      {Buckets({"SELECT 1 AS k", "SELECT"}, "SELECT id FROM t WHERE a = bucket.k"), "selects nothing"},
  };
  for (const auto& [config, message] : cases) {
    EXPECT_THAT(Problems(config), HasSubstr(message)) << config;
    EXPECT_OK(CompilePlan(config, "public", "config").status());
  }
}

TEST(CompileTest, SaysNothingOfASoundConfig) {
  const std::vector<std::string> configs = {
      Edition3("SELECT * FROM t WHERE a = auth.user_id() AND b = subscription.parameter('b') -- mine\n"),
      Edition3("SELECT id FROM t WHERE a = connection.parameter('a')") +
          "    accept_potentially_dangerous_queries: true",
      Data(R"(SELECT id, ST_X("Place") AS x FROM t WHERE a = bucket.k;)"),
      Parameters("SELECT k FROM m AS m"),
      "bucket_definitions: {empty: {data: [], priority: 1.0}}",
  };
  for (const std::string& config : configs) EXPECT_EQ(Problems(config), "") << config;
}

TEST(CompileTest, OptionsFollowTheEditionUnlessSet) {
  const auto options = [](std::string_view config) {
    return Sandbox(fmt::format("config: {{{}}}\nstreams: {{}}", config)).plan().value_options();
  };
  EXPECT_EQ(options(""), (ValueOptions{.iso_timestamps = false, .custom_types = false}));
  EXPECT_EQ(options("edition: 2"), ValueOptions());
  EXPECT_EQ(options("edition: 3, custom_postgres_types: false"), ValueOptions{.custom_types = false});
  EXPECT_EQ(options("timestamps_iso8601: true, timestamp_max_precision: milliseconds"),
            (ValueOptions{.max_fraction_digits = 3, .custom_types = false, .fraction_digits_chosen = true}));
}

TEST(CompileTest, ListsTheTablesAndColumnsThatItReads) {
  const Sandbox sandbox(Buckets({"SELECT k FROM auth.m WHERE _p = request.user_id()"},
                                R"(SELECT *, _named FROM "log_%" WHERE a = bucket.k)"));
  const Plan& plan = sandbox.plan();
  const TableName log{"public", "log_1"};
  EXPECT_THAT(plan.NamedTables(), ElementsAre(TableName{"auth", "m"}));
  EXPECT_THAT(plan.ColumnsOf(log, plan.DefinitionsReading(log)).named, ElementsAre("_named", "a", "id"));
  EXPECT_TRUE(plan.ReadsColumn(log, "other"));
  EXPECT_FALSE(plan.ReadsColumn(log, "_other"));
  EXPECT_FALSE(plan.ReadsColumn({"auth", "m"}, "other"));
  EXPECT_TRUE(plan.DefinitionsReading({"public", "logs"}).empty());
}

// `pattern` with each number below `count`, between `separator`s.
std::string Repeat(std::string_view pattern, size_t count, std::string_view separator = "") {
  std::string text;
  for (size_t i = 0; i < count; ++i) {
    text.append(i == 0 ? "" : separator).append(fmt::format(fmt::runtime(pattern), i));
  }
  return text;
}

TEST(CompileTest, RefusesAConfigPastALimit) {
  const auto where = [](const std::string& condition) {
    return Edition3("SELECT t.id FROM t WHERE " + condition);
  };
  const auto queries = [](const std::string& list) {
    return "config: {edition: 3}\nstreams:\n  s:\n    queries:\n" + list;
  };
  const std::string doubling = Repeat("(SELECT a || a AS a FROM ", 40) + "m" + Repeat(")", 40);
  const std::string choices = Repeat("(a{0} = auth.user_id() OR b = {0})", 6, " AND ");
  ExpectErrors({
      {std::string(Yaml::kMaxBytes + 1, ' '), "16 MiB"},
      {where(std::string(kMaxQueryBytes, 'a')), "longer than 1048576 bytes"},
      {where(Repeat("(", 100'000)), "nested more than 100 deep"},
      {where(Repeat("NOT ", 100'000)), "nested more than 100 deep"},
      {where(Repeat("a", 100'000, " + ")), "more than 500 operators"},
      {where("a IN " + doubling), "this expression is too large"},
      {where(Repeat("a IN (SELECT a FROM m)", kMaxTablesPerQuery, " OR ")), "more than 1000 tables"},
      {where(Repeat("a IN (SELECT a FROM m)", kMaxTablesPerBranch, " AND ")), "joins more than 64"},
      {where(Repeat("(a{0} = auth.user_id() OR b = {0})", 40, " AND ")), "more than 100 branches"},
      {Data("SELECT id FROM t WHERE " + Repeat("(a{0} = bucket.k OR b = bucket.k)", 40, " AND ")),
       "more than 100 branches"},
      {where(Repeat("a{} = auth.user_id()", kMaxBranchesPerStream + 1, " OR ")),
       "more than 5000 alternatives"},
      {where("a IN (SELECT a FROM m WHERE " + Repeat("t.a{} = m.a", 30'000, " AND ") + ")"),
       "more than 200 pairs"},
      {Parameters("SELECT " + Repeat("a AS k{}", 50'000, ", ") + " FROM m"), "at most 200 keys"},
      {queries(Repeat("      - SELECT id FROM t{}\n", kMaxBranchesPerStream + 1)), "more than 5000 branches"},
      {Buckets(std::vector<std::string>(kMaxBranchesPerStream, "SELECT"), "SELECT id FROM t"),
       "more than 5000 branches"},
      {where(Repeat("a{0} = auth.parameter('{0}')", kMaxDefinitionsPerStream + 1, " OR ")),
       "the limit is 100"},
      {where(choices + " AND a IN ARRAY[" + Repeat("{}", 100'000, ",") + "]"), "more than 5000000 terms"},
  });
}

TEST(CompileTest, TakesLongListsOfFilters) {
  Sandbox sandbox(Edition3("SELECT id FROM t WHERE " + Repeat("a = {}", 10'000, " OR ")));
  ASSERT_OK(sandbox.Insert("t {\"id\": 1, \"a\": 9999}\nt {\"id\": 2, \"a\": 10000}"));
  EXPECT_EQ(sandbox.Ids({}), "t:1");
  EXPECT_EQ(sandbox.plan().definitions().size(), 1);
}

std::string WithCrlf(std::string_view text) {
  std::string converted;
  for (const char c : text) converted += c == '\n' ? "\r\n" : std::string(1, c);
  return converted;
}

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

TEST(CompileTest, PointsAtTheLineAndColumnInEveryYamlStyle) {
  const std::vector<std::pair<std::string_view, std::string_view>> cases = {
      {"query: SELECT id, oops() FROM t", "4:23:"},
      {"query: SELECT id, 'é😀' AS x, oops() FROM t", "4:34:"},
      {"query: SELECT id,\n      oops() FROM t", "5:7:"},
      {"query: |\n      SELECT id,\n\n        oops() FROM t", "7:9:"},
      {"query: >- # folded\n      SELECT id,\n      a, oops() FROM t", "6:10:"},
      {"query: 'SELECT id, ''a'' AS x, oops() FROM t'", "4:36:"},
      {R"(query: "SELECT\tid, \"\u00e9\",\noops() FROM t")", "4:38:"},
      {"query: SELECT id FROM", "4:26:"},
      {"query: SELECT id FROM t\n    priority: 9", "5:15:"},
      {"query: SELECT id FROM t\n    priorty: 1", "5:5:"},
      {"query: SELECT id FROM t\n    query: SELECT id FROM t", "5:5:"},
  };
  for (const auto& [stream, position] : cases) {
    const std::string config = fmt::format("config: {{edition: 3}}\nstreams:\n  s:\n    {}\n", stream);
    for (const std::string& text : {config, std::string(kByteOrderMark) + WithCrlf(config)}) {
      EXPECT_THAT(CompilePlan(text, "public", "f").status().message(),
                  StartsWith(fmt::format("f:{}", position)))
          << text;
    }
  }
}

TEST(CompileTest, ReportsEveryFaultyQueryInFileOrder) {
  EXPECT_EQ(
      Problems("bucket_definitions:\n"
               "  b:\n"
               "    data:\n"
               "      - SELECT a FROM t\n"
               "    parameters: SELECT 1\n"),
      "4:9: error: bucket definition \"b\", at `SELECT a FROM t`: clients need an id for each row; select "
      "`id`, `*` or a value AS id\n"
      "5:24: error: bucket definition \"b\", at `1`: this expression needs a name; add AS\n");
}

std::vector<std::string> Fingerprints(std::string_view config) {
  const Sandbox sandbox(config);
  std::vector<std::string> fingerprints;
  for (const Definition& definition : sandbox.plan().definitions()) {
    fingerprints.push_back(
        fmt::format("{:016x}{:016x}", definition.fingerprint.high, definition.fingerprint.low));
  }
  return fingerprints;
}

TEST(FingerprintTest, IgnoresLineEndsAndAByteOrderMark) {
  const std::string config =
      "# Tâches 😀\nconfig: {edition: 3}\nstreams:\n  été:\n    query: |\n      SELECT id, prénom, 'deux\n"
      "      lignes 😀' AS x -- là\n      FROM \"Tâches\"\n      WHERE a = auth.user_id()\n";
  const std::string escaped = Edition3(
      "SELECT id, \"prénom\", E'deux\\nlignes \\ud83d\\ude00' AS x FROM \"Tâches\" WHERE a = auth.user_id()");
  for (const std::string& text : {config, WithCrlf(config), std::string(kByteOrderMark) + WithCrlf(config)}) {
    EXPECT_EQ(Fingerprints(text), Fingerprints(escaped)) << text;
  }
}

TEST(FingerprintTest, FollowsOutputsAndNotWording) {
  const auto of = [](std::string_view rest) {
    return Fingerprints(Edition3(fmt::format("SELECT {}", rest)));
  };
  const auto base = of("id FROM t WHERE a = auth.user_id() AND b = 1");
  EXPECT_EQ(base, of("T.ID from public.t where (1 = b) /* same */ and auth.parameter('x') = a"));
  for (const std::string_view other :
       {"id FROM t WHERE a = auth.user_id() AND b = '1'", "id FROM t WHERE c = auth.user_id() AND b = 1",
        "id, a FROM t WHERE a = auth.user_id() AND b = 1",
        "id FROM t AS u WHERE a = auth.user_id() AND b = 1"}) {
    EXPECT_NE(base, of(other)) << other;
  }
  EXPECT_NE(Fingerprints(Edition2("SELECT * FROM t")), of("* FROM t"));
  EXPECT_NE(Fingerprints(Edition2("SELECT id FROM t")), Fingerprints(Buckets({}, "SELECT id FROM t")));
}

TEST(FingerprintTest, BranchesThatFindKeysAlikeShareADefinition) {
  EXPECT_EQ(Fingerprints(Edition3("SELECT id FROM t WHERE a = auth.user_id() OR b = auth.user_id()")).size(),
            1);
  EXPECT_EQ(
      Fingerprints(Edition3("SELECT id FROM t WHERE a = auth.user_id() OR b = auth.parameter('b')")).size(),
      2);
}

// Stores hold what the next two tests pin. If one fails, every deployment would copy its source again, or
// read its indexes wrongly.
TEST(StoredFormatTest, Fingerprints) {
  EXPECT_THAT(Fingerprints(Edition3("SELECT * FROM t")), ElementsAre("41bf81e2b68db1bb8570cca4b3ffbff6"));
  EXPECT_THAT(
      Fingerprints(Edition3(
          "SELECT id, CASE WHEN a > 1.5 THEN upper(b) END AS c, t.table_suffix() AS d FROM \"t%\" AS t "
          "WHERE e != 'x' AND list && (SELECT k FROM m WHERE person = auth.user_id() AND j ->> 'on')")),
      ElementsAre("460d4d5fea9ebb5b918e7203be23a259", "843198b5aac8bbcac956d4b057ed01c7"));
  EXPECT_THAT(
      Fingerprints(Buckets({"SELECT x, y FROM m WHERE request.user_id() IN people"},
                           "SELECT * FROM t WHERE (bucket.y IN list OR b = bucket.y) AND a = bucket.x "
                           "AND c != 1")),
      ElementsAre("0002239c9e08a948ba9c9a237c413e92", "f7f1ce02b5076136413d4564f306605d"));
}

TEST(StoredFormatTest, KeysAndIndexEntries) {
  const Sandbox sandbox(
      Edition3("SELECT id FROM t WHERE k IN (SELECT v FROM m WHERE k = auth.user_id() AND n = "
               "auth.parameter('n'))"));
  const auto evaluate = [&](const std::string& name, Value key) {
    const TableName table{"public", name};
    const std::vector<std::string> columns = {"k", "n", "v"};
    const std::vector<Value> row = {key, Value::Integer(5), Value::Text("é")};
    RowEvaluator evaluator(sandbox.plan(), sandbox.plan().DefinitionsReading(table), table, columns);
    Arena arena;
    std::vector<RowOutput> outputs;
    Must(evaluator.Evaluate(row, arena, outputs));
    return outputs.empty() ? "none" : fmt::format("{} {}", outputs[0].key, outputs[0].data);
  };
  EXPECT_EQ(evaluate("t", Value::Text("é\"\n")), R"(["é\"\n"] {})");
  EXPECT_EQ(evaluate("t", Value::Integer(INT64_MIN)), "[-9223372036854775808] {}");
  EXPECT_EQ(evaluate("t", Value::Real(3)), "[3] {}");
  EXPECT_EQ(evaluate("t", Value::Real(-0.0)), "[0] {}");
  EXPECT_EQ(evaluate("t", Value::Real(0.1)), "[0.1] {}");
  EXPECT_EQ(evaluate("t", Value::Real(1e21)), "[1e+21] {}");
  EXPECT_EQ(evaluate("t", Value::Blob("a")), "none");
  EXPECT_EQ(evaluate("t", {}), "none");
  EXPECT_EQ(evaluate("m", Value::Text("ann")), "[\"ann\",5] \x01\x04\"é\"");
  EXPECT_EQ(Must(Sandbox(Edition3("SELECT id FROM t")).Resolve({})).buckets[0].key, "[]");
}

}  // namespace
}  // namespace sakia::rules
