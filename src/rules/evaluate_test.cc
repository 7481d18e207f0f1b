// What values expressions have, and which rows and buckets a request gets.
#include <cstdlib>
#include <new>

#include "base/json_writer.h"
#include "base/testing.h"
#include "rules/row_evaluator.h"
#include "rules/testing.h"

namespace {
size_t allocations = 0;
}  // namespace

void* operator new(size_t size) {
  ++allocations;
  void* memory = std::malloc(std::max<size_t>(size, 1));
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}
void* operator new(size_t size, const std::nothrow_t&) noexcept { return operator new(size); }
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }

namespace sakia::rules {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr std::string_view kRow =
    R"(t {"id": 1, "n": 7, "none": null, "text": "a😀ß", "big": 9007199254740993, )"
    R"("json": {"a": {"b": 2}, "a.b": 3, "s": "xy", "list": [4, 5], "z": null}})";

// The JSON of the value that `expression` has for kRow, or "error".
std::string ValueIn(std::string (*config)(std::string_view), std::string_view expression) {
  Sandbox sandbox(config(fmt::format("SELECT {} AS v, id FROM t", expression)));
  if (!sandbox.Insert(kRow).ok()) return sandbox.Rows({}).empty() ? "error" : "a row despite an error";
  const std::string json = sandbox.Rows({}).begin()->second;
  return json.substr(std::size(R"({"v")"), json.rfind(R"(,"id")") - std::size(R"({"v")"));
}

std::string Edition1(std::string_view query) { return Buckets({}, query); }

struct ValueCase {
  std::string_view expression;
  std::string_view value;
};

TEST(ValueTest, InEveryDialect) {
  const std::vector<ValueCase> cases = {
      {"n-1", "6"},
      {"n - -1", "8"},
      {"1 + 2 || 3", R"("33")"},
      {"n / 2", "3"},
      {"n / 0", "null"},
      {"n = 7.0", "1"},
      {"n = '7'", "0"},
      {"NOT none", "1"},
      {"none OR 0", "0"},
      {"'0.5' AND 1", "0"},
      {"CAST('-5' AS integer)", "-5"},
      {"CAST(-2.5 AS integer)", "-3"},
      {"'1e3'::numeric", "1000.0"},
      {"'1.25'::numeric(10, 1)", "1.25"},
      {"integer '4' || n::\"text\"", R"("47")"},
      {"3.0::text", R"("3")"},
      {"length(text)", "4"},
      {"upper(text)", R"("A😀SS")"},
      {"substring(text, 2, 2)", R"("😀")"},
      {"instr(text, 'ß')", "4"},
      {"hex(none)", R"("")"},
      {"base64('a') || base64('ab') || base64('ÿ~')", R"("YQ==YWI=w79+")"},
      // Integers are exact to 64 bits, and become reals past that.
      {"9007199254740993", "9007199254740993"},
      {"big = 9007199254740992", "0"},
      {"big = 9007199254740992.0", "0"},
      {"9223372036854775807 + 1", "9223372036854776000.0"},
      {"CAST('99999999999999999999' AS integer)", "9223372036854775807"},
      {"'1e999'::real", "9e999"},
      {"'a'::blob < 'b'::blob", "1"},
      {"'a'::blob = 'a'::blob", "1"},
      {"hex(uuid_blob('11111111-1111-1111-1111-11111111111F'))", R"("1111111111111111111111111111111F")"},
      {"uuid_blob('11')", "error"},
      {R"('{"k": 1, "k": 2}' ->> 'k')", "2"},
      {"json -> 'missing'", "null"},
      {"json ->> '$.list.1'", "5"},
      {"json -> 'list' ->> 'length'", "null"},
      {"json ->> '$.s.0'", "null"},
      {"json -> 'list' ->> '$[0]'", "null"},
      {"text ->> 'a'", "error"},
      {"iif(0, text ->> 'a', 1)", "error"},
      {"json_extract(json, 'a')", "error"},
      {"json_valid(json)", "1"},
      {"json_valid(text)", "0"},
      {"unixepoch('hello 1')", "null"},
      {"datetime('2020-01-01 10:00:00+02')", R"("2020-01-01 08:00:00")"},
      {"unixepoch('1970-01-01T00:00:01.5Z', 'subsec')", "1.5"},
      {"ST_AsText('0101000000000000000000F83F00000000000000C0')", R"*("POINT(1.5 -2)")*"},
      {"ST_X('01')", "error"},
  };
  for (const auto& [expression, value] : cases) {
    for (const auto config : {Edition1, Edition2, Edition3}) {
      EXPECT_EQ(ValueIn(config, expression), value) << config(expression);
    }
  }
}

TEST(ValueTest, InEdition3) {
  const std::vector<ValueCase> cases = {
      {"n % 4", "3"},
      {"-7 % 4", "-3"},
      {"n % 0", "null"},
      {"7.9 % 2", "1.0"},
      {"n & 5", "5"},
      {"n | 8", "15"},
      {"n << 2", "28"},
      {"n >> 1", "3"},
      {"n << -1", "3"},
      {"n << 64", "0"},
      {"substring('abcd' FROM 2 FOR 2)", R"("bc")"},
      {"none != 1", "1"},
      {"none NOT BETWEEN 1 AND 2", "1"},
      {"2 IS TRUE", "0"},
      {"n IN ARRAY[1, NULL]", "null"},
      {"1 NOT IN '[true]'", "0"},
      {"big NOT IN '[9007199254740992]'", "1"},
      {"n NOT IN json", "error"},
      {"'[true]' && '[1]'", "1"},
      {"'[9007199254740993]' && '[9007199254740992]'", "0"},
      {"CASE WHEN 0 THEN text ->> 'a' ELSE 2 END", "2"},
      {"json -> 'list' ->> 0", "4"},
      {"json ->> 'a.b'", "3"},
      {"json ->> 'z'", "null"},
      {"t.schema() || t.table_name()", R"("publict")"},
  };
  for (const auto& [expression, value] : cases) EXPECT_EQ(ValueIn(Edition3, expression), value) << expression;
}

TEST(ValueTest, InEdition1) {
  const std::vector<ValueCase> cases = {
      {"none != 1", "null"},   {"n IN '[7.0]'", "1"},         {"none IN '[null]'", "null"},
      {"n IN json", "error"},  {"json ->> 'a.b'", "2"},       {"json ->> 'z'", R"("null")"},
      {"json -> 'z'", "null"}, {"upper('a', 'b')", R"("A")"}, {"ifnull(none)", "null"},
  };
  for (const auto& [expression, value] : cases) EXPECT_EQ(ValueIn(Edition1, expression), value) << expression;
}

struct SyncCase {
  std::string_view why;
  std::string config;
  std::string_view rows;
  // Claims, which are also sent as connection parameters, and the rows that they get.
  std::vector<std::pair<std::string_view, std::string_view>> users;
};

void Check(const std::vector<SyncCase>& cases) {
  for (const auto& [why, config, rows, users] : cases) {
    SCOPED_TRACE(why);
    Sandbox sandbox(config);
    std::ignore = sandbox.Insert(rows);
    for (const auto& [claims, ids] : users)
      EXPECT_EQ(sandbox.Ids(RequestWith(claims, claims)), ids) << claims;
  }
}

constexpr std::string_view kOneRow = R"(t {"id": 1})";

constexpr std::string_view kTeams = R"(
    t {"id": 1, "org": "o1", "team": "t1"}
    t {"id": 2, "org": "o1", "team": "t2"}
    t {"id": 3, "org": "o2", "team": "t2"}
    m {"person": "ann", "org": "o1", "team": "t1"}
    m {"person": "ann", "org": "o2", "team": "t2"})";

constexpr std::string_view kPairs = R"(
    t {"id": 1, "a": "ann", "b": "ann", "list": ["ann"]}
    t {"id": 2, "a": "ann", "b": "bob", "list": ["bob"]}
    t {"id": 3, "a": "bob", "b": "ann", "list": ["ann", "bob"]})";

constexpr std::string_view kNulls = R"(
    t {"id": 1, "a": null, "list": [null]}
    t {"id": 2, "a": "null", "list": [true]}
    m {"id": 1, "person": "ann", "a": null})";

constexpr std::string_view kBig = R"(
    t {"id": 9007199254740992, "list": [9007199254740992]}
    t {"id": 9007199254740993, "list": [9007199254740993]})";

TEST(SyncTest, LeaksNoRows) {
  Check({
      {"NOT tests the whole array",
       Edition3("SELECT id FROM t WHERE NOT ('banned' IN auth.parameter('roles'))"),
       kOneRow,
       {{R"({"roles": ["banned", "x"]})", ""},
        {R"({"roles": "banned"})", ""},
        {R"({"roles": ["x"]})", "t:1"}}},
      {"so does CASE",
       Edition3("SELECT id FROM t WHERE CASE WHEN 'banned' IN auth.parameter('roles') THEN 0 ELSE 1 END"),
       kOneRow,
       {{R"({"roles": ["banned", "x"]})", ""}, {R"({"roles": []})", "t:1"}}},
      {"the values of a lookup row stay together",
       Edition3(
           "SELECT t.id FROM t JOIN m ON t.org = m.org AND t.team = m.team WHERE m.person = auth.user_id()"),
       kTeams,
       {{"{}", "t:1 t:3"}, {R"({"sub": "bob"})", ""}}},
      {"also when one is intersected",
       Edition3(
           "SELECT t.id FROM t, m WHERE t.org = m.org AND t.team = m.team AND t.org = auth.parameter('org')"),
       kTeams,
       {{R"({"org": "o1"})", "t:1"}}},
      {"a key that is matched twice",
       Buckets({"SELECT request.user_id() AS k"}, "SELECT id FROM t WHERE a = bucket.k AND b = bucket.k"),
       kPairs,
       {{"{}", "t:1"}}},
      {"once in an array",
       Buckets({"SELECT request.user_id() AS k"}, "SELECT id FROM t WHERE bucket.k IN list AND a = bucket.k"),
       kPairs,
       {{"{}", "t:1"}, {R"({"sub": "bob"})", "t:3"}}},
      {"a column that is matched with two keys",
       Buckets({"SELECT request.user_id() AS x, request.jwt() ->> 'y' AS y"},
               "SELECT id FROM t WHERE a = bucket.x AND a = bucket.y"),
       kPairs,
       {{R"({"y": "ann"})", "t:1 t:2"}, {R"({"y": "bob"})", ""}}},
      {"a request value that is matched twice",
       Buckets({"SELECT id FROM t WHERE a = request.user_id() AND b = request.user_id()"},
               "SELECT id FROM t WHERE id = bucket.id"),
       kPairs,
       {{"{}", "t:1"}}},
      {"keys go by name",
       Buckets({"SELECT 'cy' AS x, 'cy' AS y", "SELECT 'bob' AS y, 'ann' AS x"},
               "SELECT id FROM t WHERE a = bucket.x AND b = bucket.y"),
       kPairs,
       {{"{}", "t:2"}}},
      {"a query that lacks a key selects nothing",
       Buckets({"SELECT 'cy' AS x, 'cy' AS y", "SELECT 'ann' AS x"},
               "SELECT id FROM t WHERE a = bucket.x AND b = bucket.y"),
       kPairs,
       {{"{}", ""}}},
      {"a null element matches no key",
       Buckets({"SELECT token_parameters.k"}, "SELECT id FROM t WHERE bucket.k IN list"),
       kNulls,
       {{"{}", ""}, {R"({"parameters": {"k": "null"}})", ""}}},
      {"nor any row",
       Buckets({"SELECT id FROM t WHERE a IN request.jwt() -> 'list'"},
               "SELECT id FROM t WHERE id = bucket.id"),
       kNulls,
       {{R"({"list": [null]})", ""}, {R"({"list": [null, "null"]})", "t:2"}}},
      {"in edition 2 either",
       Edition2("SELECT id FROM t WHERE a IN auth.parameter('list') OR a IN (SELECT a FROM m WHERE person = "
                "auth.user_id())"),
       kNulls,
       {{R"({"list": [null]})", ""}}},
      {"the older IN looks only in arrays",
       Edition2("SELECT id FROM t WHERE auth.user_id() IN list OR id IN auth.parameter('ids')"),
       R"(t {"id": 1, "list": {"k": "ann"}})",
       {{R"({"ids": {"k": 1}})", ""}, {R"({"ids": [1]})", "t:1"}}},
      {"a text claim is not read as token parameters",
       Buckets({"SELECT WHERE token_parameters.admin"}, "SELECT id FROM t"),
       kOneRow,
       {{R"({"parameters": "{\"admin\": true}"})", ""}, {R"({"parameters": {"admin": true}})", "t:1"}}},
      {"large integers in a literal array",
       Edition3("SELECT id FROM t WHERE id IN '[9007199254740993]'"),
       kBig,
       {{"{}", "t:9007199254740993"}}},
      {"in the request",
       Edition3("SELECT id FROM t WHERE id IN auth.parameter('ids') OR auth.parameter('id') IN list"),
       kBig,
       {{R"({"ids": [9007199254740993]})", "t:9007199254740993"},
        {R"({"id": 9007199254740993})", "t:9007199254740993"}}},
      {"and in keys",
       Buckets({"SELECT 9007199254740993 AS k"}, "SELECT id FROM t WHERE bucket.k IN list"),
       kBig,
       {{"{}", "t:9007199254740993"}}},
  });
}

TEST(SyncTest, GuardsHoldThoughTheyAddNoKey) {
  constexpr std::string_view kStaff = R"(
      t {"id": 1}
      admins {"id": "ann"}
      auditors {"id": "bob"})";
  constexpr std::string_view kEither =
      "SELECT id FROM t WHERE auth.user_id() IN (SELECT id FROM admins) OR auth.user_id() IN (SELECT id FROM "
      "auditors)";
  for (const auto config : {Edition2, Edition3}) {
    Check({
        {"one guard",
         config("SELECT id FROM t WHERE auth.user_id() IN (SELECT id FROM admins)"),
         kStaff,
         {{"{}", "t:1"}, {R"({"sub": "bob"})", ""}}},
        {"either of two",
         config(kEither),
         kStaff,
         {{"{}", "t:1"}, {R"({"sub": "bob"})", "t:1"}, {R"({"sub": "cy"})", ""}}},
    });
  }
  Check({
      {"a parameter table that has a row",
       Buckets({"SELECT FROM admins"}, "SELECT id FROM t"),
       kStaff,
       {{"{}", "t:1"}}},
      {"one that has none", Buckets({"SELECT FROM owners"}, "SELECT id FROM t"), kStaff, {{"{}", ""}}},
      {"an array whose elements are not read",
       Buckets({"SELECT FROM json_each(request.jwt() -> 'roles')"}, "SELECT id FROM t"),
       kStaff,
       {{R"({"roles": []})", ""}, {R"({"roles": [0]})", "t:1"}}},
      {"an empty table under a constant",
       Edition2("SELECT id FROM t WHERE auth.user_id() IN (SELECT 'ann' FROM owners)"),
       kStaff,
       {{"{}", ""}}},
  });
}

TEST(SyncTest, LosesNoRows) {
  Check({
      {"intersected keys compare by value",
       Edition3(
           "SELECT id FROM t WHERE id = connection.parameter('id') AND id IN connection.parameter('ids') AND "
           "id IN (SELECT id FROM m WHERE person = auth.user_id())"),
       kNulls,
       {{R"({"id": 1, "ids": [1.0, 2]})", "t:1"}, {R"({"id": 2, "ids": [1, 2]})", ""}}},
      {"a wildcard table with a filter",
       Edition2(R"(SELECT id FROM "log_%" WHERE a = auth.user_id() AND _table_suffix != 'old')"),
       R"(log_new {"id": 1, "a": "ann"}
          log_old {"id": 2, "a": "ann"})",
       {{"{}", "log_new:1"}}},
      {"&& with the request first",
       Edition2("SELECT id FROM t WHERE auth.parameter('names') && list"),
       kPairs,
       {{R"({"names": ["bob"]})", "t:2 t:3"}}},
      {"a JSON boolean is a number",
       Buckets({"SELECT 1 AS k"}, "SELECT id FROM t WHERE bucket.k IN list"),
       kNulls,
       {{"{}", "t:2"}}},
      {"a key can match a constant",
       Buckets({"SELECT request.user_id() AS k"},
               R"(SELECT id FROM t WHERE bucket.k = 'ann' OR bucket.k IN '["bob"]')"),
       kOneRow,
       {{"{}", "t:1"}, {R"({"sub": "bob"})", "t:1"}, {R"({"sub": "cy"})", ""}}},
      {"a path in request.parameter",
       Buckets({"SELECT request.parameter('$.a.b') AS k"}, "SELECT id FROM t WHERE id = bucket.k"),
       kOneRow,
       {{R"({"a": {"b": 1}})", "t:1"}}},
      {"and in connection.parameter, where whole numbers are integers",
       Edition2("SELECT id FROM t WHERE id = connection.parameter('$.a.b') / 2"),
       kOneRow,
       {{R"({"a": {"b": 3}})", "t:1"}}},
      {"an error empties only its own parameter query",
       Buckets({"SELECT value AS k FROM json_each(token_parameters.ids)", "SELECT 2 AS k"},
               "SELECT id FROM t WHERE id = bucket.k"),
       kPairs,
       {{"{}", "t:2"},
        {R"({"parameters": {"ids": "["}})", "t:2"},
        {R"({"parameters": {"ids": [1]}})", "t:1 t:2"}}},
      {"* beside json_each",
       Edition3("SELECT * FROM t JOIN json_each(auth.parameter('ids')) AS e ON e.value = t.id"),
       kPairs,
       {{R"({"ids": {"x": 1, "y": 3}})", "t:1 t:3"}}},
      {"every element of a lookup row's array",
       Edition3("SELECT t.id FROM t JOIN p ON t.id IN p.tasks WHERE auth.user_id() IN p.people"),
       R"(t {"id": 1}
          t {"id": 2}
          t {"id": 3}
          p {"tasks": [1, 3], "people": ["ann", "bob"]})",
       {{"{}", "t:1 t:3"}, {R"({"sub": "bob"})", "t:1 t:3"}, {R"({"sub": "cy"})", ""}}},
      {"aliases rename the output and not the source",
       Edition3("SELECT x.id FROM t x WHERE x.org IN (SELECT y.org FROM m y WHERE y.team = 't1')"),
       kTeams,
       {{"{}", "x:1 x:2"}}},
      {"each use of a CTE stands alone",
       "with: {mine: SELECT a FROM t WHERE b = auth.user_id()}\n" +
           Edition3("SELECT id FROM t WHERE a IN mine AND b IN mine"),
       kPairs,
       {{"{}", "t:1 t:2 t:3"}, {R"({"sub": "bob"})", "t:1"}}},
  });
}

TEST(SyncTest, AnErrorInARowEmptiesABranchOrAWholeDataQuery) {
  constexpr std::string_view kBroken = R"(t {"id": 1, "a": "ann", "list": "["})";
  Check({
      {"a branch",
       Edition3("SELECT id FROM t WHERE a = auth.user_id() OR auth.user_id() IN list"),
       kBroken,
       {{"{}", "t:1"}}},
      {"a data query",
       Buckets({"SELECT request.user_id() AS k"}, "SELECT id FROM t WHERE a = bucket.k OR bucket.k IN list"),
       kBroken,
       {{"{}", ""}}},
  });
}

TEST(SyncTest, StarOverwritesOnlyInEdition3) {
  const auto row_in = [](std::string (*config)(std::string_view)) {
    Sandbox sandbox(config("SELECT 'x' AS a, NULL AS b, * FROM t"));
    Must(sandbox.Insert(R"(t {"id": 1, "a": 2, "b": 3, "_c": 4})"));
    return sandbox.Rows({}).begin()->second;
  };
  EXPECT_EQ(row_in(Edition3), R"({"a":2,"b":3,"id":1,"_c":4})");
  EXPECT_EQ(row_in(Edition2), R"({"a":"x","b":3,"id":1})");
  EXPECT_EQ(row_in(Edition1), R"({"a":"x","b":3,"id":1})");
}

TEST(ResolveTest, ListsABucketOnceWithEveryReasonAndTheMostUrgentPriority) {
  Sandbox sandbox(Edition3("SELECT id FROM t WHERE a = auth.user_id() OR a IN (SELECT person FROM m)"));
  ASSERT_OK(sandbox.Insert(kTeams));
  Request request = RequestWith("{}");
  request.subscriptions = {{"unknown"}, {"s", "{}", 1}};
  const Resolution resolution = Must(sandbox.Resolve(request));
  ASSERT_EQ(resolution.buckets.size(), 1);
  EXPECT_EQ(resolution.buckets[0].priority, 1);
  EXPECT_THAT(resolution.buckets[0].reasons, ElementsAre(Reason{false, 1}, Reason{true, 0}));
}

TEST(ResolveTest, HonoursEachWayToSetAPriority) {
  const auto priorities = [](const std::string& config) {
    std::map<std::string, int> by_key;
    const Resolution resolution = Must(Sandbox(config).Resolve(RequestWith("{}")));
    for (const ResolvedBucket& bucket : resolution.buckets) by_key[bucket.key] = bucket.priority;
    return by_key;
  };
  using Priorities = std::map<std::string, int>;
  EXPECT_EQ(priorities(Edition2("SELECT id FROM t") + "    priority: 1"), (Priorities{{"[]", 1}}));
  EXPECT_EQ(priorities(Edition1("SELECT id FROM t") + "    priority: 0"), (Priorities{{"[]", 0}}));
  EXPECT_EQ(priorities(Buckets({"SELECT value AS k, 2 AS _priority FROM json_each('[1]')", "SELECT 5 AS k"},
                               "SELECT id FROM t WHERE id = bucket.k")),
            (Priorities{{"[1]", 2}, {"[5]", 3}}));
}

TEST(ResolveTest, ListsAFailedSubscriptionAndSyncsTheRest) {
  Sandbox sandbox(Edition3("SELECT id FROM t WHERE id IN subscription.parameter('ids')"));
  ASSERT_OK(sandbox.Insert(kPairs));
  Request request;
  request.subscriptions = {{"s", R"({"ids": "["})"}, {"s", R"({"ids": [2]})"}};
  EXPECT_EQ(sandbox.Ids(request), "t:2");
  const Resolution resolution = Must(sandbox.Resolve(request));
  ASSERT_EQ(resolution.streams[0].errors.size(), 1);
  EXPECT_EQ(resolution.streams[0].errors[0].subscription, 0);
  EXPECT_THAT(resolution.streams[0].errors[0].message, HasSubstr("malformed JSON"));
}

TEST(ResolveTest, CountsARepeatedLookupAndRepeatedRowsOnce) {
  std::string config = "config: {edition: 3}\nstreams:\n";
  std::string rows;
  for (int i = 0; i < 30; ++i) {
    config += fmt::format(
        "  s{0}: {{auto_subscribe: true, query: SELECT id FROM t{0} WHERE org IN (SELECT org FROM m WHERE "
        "person = auth.user_id())}}\n",
        i);
    rows += "m {\"person\": \"ann\", \"org\": 1}\n";
  }
  Sandbox sandbox(config);
  ASSERT_OK(sandbox.Insert(rows));
  EXPECT_EQ(Must(sandbox.Resolve(RequestWith("{}"), {.max_lookup_results = 1})).buckets.size(), 30);
  EXPECT_EQ(sandbox.lookups(), 1);
}

TEST(ResolveTest, DoesNotCountRowsOfOtherTenants) {
  Sandbox sandbox(
      Edition3("SELECT id FROM t WHERE p IN (SELECT id FROM p WHERE open) AND p IN (SELECT p FROM m "
               "WHERE person = auth.user_id())"));
  for (int id = 0; id < 10; ++id) ASSERT_OK(sandbox.Insert(fmt::format(R"(p {{"id": {}, "open": 1}})", id)));
  ASSERT_OK(sandbox.Insert(R"(m {"person": "ann", "p": 4})"));
  EXPECT_EQ(Must(sandbox.Resolve(RequestWith("{}"), {.max_lookup_results = 2})).buckets.size(), 1);
}

// The JSON array [0, 1, ...].
std::string Numbers(int count) {
  std::string array = "[0";
  for (int i = 1; i < count; ++i) AppendInteger(array += ',', i);
  return array + "]";
}

TEST(ResolveTest, RefusesARequestPastALimitAndNamesTheStream) {
  const auto refusal = [](std::string_view where, int elements, Limits limits) {
    Sandbox sandbox(Edition3(fmt::format("SELECT id FROM t WHERE {}", where)));
    Must(sandbox.Insert(kTeams));
    const Status status = sandbox.Resolve(RequestWith(R"({"n":)" + Numbers(elements) + "}"), limits).status();
    EXPECT_EQ(status.code(), Code::kLimit) << where;
    EXPECT_THAT(status.message(), HasSubstr("\"s\""));
    return std::string(status.message());
  };
  EXPECT_THAT(refusal("a IN auth.parameter('n')", 3, {.max_buckets = 2}), HasSubstr("Too many buckets"));
  EXPECT_THAT(refusal("a IN auth.parameter('n') AND b IN auth.parameter('n')", 50'000, {}),
              HasSubstr("Too many buckets"));
  EXPECT_THAT(refusal("org IN (SELECT org FROM m)", 1, {.max_lookup_results = 1}),
              HasSubstr("Too many lookup results"));
  EXPECT_THAT(refusal("a IN auth.parameter('n')", 100'001, {}), HasSubstr("more than 100000 elements"));
  EXPECT_THAT(refusal("a IN (SELECT a FROM m WHERE b IN auth.parameter('n') AND c IN auth.parameter('n'))",
                      50'000, {}),
              HasSubstr("Too many combinations"));
}

TEST(RowEvaluatorTest, RefusesARowPastALimit) {
  const auto refusal = [](std::string_view query, const std::string& value) {
    Sandbox sandbox(Edition3(query));
    const Status status = sandbox.Insert(fmt::format(R"(t {{"id": 1, "v": {}}})", JsonString(value)));
    EXPECT_EQ(sandbox.Ids(RequestWith(R"({"n": 1})")), "");
    return std::string(status.message());
  };
  const std::string large(size_t{8} << 20, 'x');
  EXPECT_THAT(refusal("SELECT id, v, v AS w FROM t", large), HasSubstr("output is larger than 15 MiB"));
  EXPECT_THAT(refusal("SELECT id FROM t WHERE v || v = auth.user_id()", large),
              HasSubstr("keys are larger than 15 MiB"));
  EXPECT_THAT(refusal("SELECT id FROM t WHERE auth.parameter('n') IN v AND auth.parameter('n') + 0 IN v",
                      Numbers(400)),
              HasSubstr("more than 100000 elements"));
  EXPECT_THAT(refusal("SELECT id, v ->> 0 AS w FROM t", std::string(257, '[') + std::string(257, ']')),
              HasSubstr("nested more than 256 deep"));
  EXPECT_THAT(refusal("SELECT id FROM t WHERE length(v||v||v||v||v||v||v||v||v||v||v||v||v)", large),
              HasSubstr("more than 512 MiB"));
}

TEST(RowEvaluatorTest, AllocatesNothingOnceWarm) {
  constexpr std::string_view kColumns =
      "*, upper(a) AS u, json ->> 'k' AS k, id / 2.0 AS half, base64(a) AS b";
  const std::vector<std::string> configs = {
      Edition3(
          fmt::format("SELECT {} FROM t WHERE auth.user_id() IN list OR a IN (SELECT json ->> 'k' FROM t "
                      "WHERE a = auth.user_id())",
                      kColumns)),
      Buckets({"SELECT a AS k FROM t WHERE a = request.user_id()"},
              fmt::format("SELECT NULL AS a, {} FROM t WHERE bucket.k IN list OR a = bucket.k", kColumns)),
  };
  const TableName table{"public", "t"};
  const std::vector<std::string> columns = {"id", "a", "json", "list"};
  const std::vector<Value> row = {Value::Integer(1), Value::Text("text too long for a small string"),
                                  Value::Text(R"({"k": "a \"quoted\" word in a long text"})"),
                                  Value::Text(R"(["ann", null, "bob"])")};
  for (const std::string& config : configs) {
    const auto plan = Must(CompilePlan(config, "public", "config"));
    RowEvaluator evaluator(*plan, plan->DefinitionsReading(table), table, columns);
    Arena arena;
    std::vector<RowOutput> outputs;
    size_t allocated = 0;
    for (int round = 0; round < 3; ++round) {
      arena.Reset();
      outputs.clear();
      const size_t before = allocations;
      const Status status = evaluator.Evaluate(row, arena, outputs);
      allocated = allocations - before;
      ASSERT_OK(status);
    }
    EXPECT_EQ(outputs.size(), 4) << config;
    EXPECT_EQ(allocated, 0) << config;
  }
}

}  // namespace
}  // namespace sakia::rules
