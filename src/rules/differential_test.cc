// Random queries over random rows: each user must get exactly the rows that SQLite selects.
// --gtest_random_seed=N tries other samples than the usual ones.
#include <fmt/format.h>
#include <gtest/gtest.h>
#include <sqlite3.h>

#include <array>
#include <random>
#include <stdexcept>

#include "base/json_writer.h"
#include "base/testing.h"
#include "rules/testing.h"

namespace sakia::rules {
namespace {

constexpr int kTables = 3;
constexpr int kRowsPerTable = 7;
constexpr int kUsers = 5;

// The same thing in a sync config and in SQLite.
struct Sql {
  Sql(std::string both) : ours(both), sqlite(std::move(both)) {}
  Sql(const char* both) : Sql(std::string(both)) {}
  Sql(std::string ours, std::string sqlite) : ours(std::move(ours)), sqlite(std::move(sqlite)) {}

  std::string ours;
  std::string sqlite;
};

Sql operator+(const Sql& a, const Sql& b) { return {a.ours + b.ours, a.sqlite + b.sqlite}; }

// Our logic has two values.
Sql Not(const Sql& test) { return {"NOT (" + test.ours + ")", "NOT ifnull(" + test.sqlite + ", 0)"}; }

Sql InArray(const Sql& value, const Sql& array) {
  return {
      value.ours + " IN " + array.ours,
      fmt::format("EXISTS (SELECT 1 FROM json_each({}) e WHERE e.value = {})", array.sqlite, value.sqlite)};
}

Sql Overlap(const Sql& a, const Sql& b) {
  return {a.ours + " && " + b.ours,
          fmt::format("EXISTS (SELECT 1 FROM json_each({}) e, json_each({}) f WHERE e.value = f.value)",
                      a.sqlite, b.sqlite)};
}

// A sync config, and SELECTs whose union is the "table:id"s that it gives the user with the claims ?1.
struct Sample {
  std::string config;
  std::vector<std::string> selects;
};

// Every table has the columns id, a, b, c and the array `list`; so have the claims, but for id.
class Generator {
 public:
  explicit Generator(unsigned seed) : random_(seed) {}

  std::string Row(int id) {
    return fmt::format(R"({{"id":{},"a":{},"b":{},"c":{},"list":{}}})", id, Json(), Json(), Json(),
                       JsonArray());
  }

  Sample Edition3Sample() {
    const Sql cte = Subquery({}, 1);
    Sample sample{
        fmt::format("config: {{edition: 3}}\nwith: {{shared: {}}}\nstreams:\n", JsonString(cte.ours))};
    has_cte_ = true;
    for (int stream = Below(2); stream >= 0; --stream) {
      sample.config += fmt::format("  s{}:\n    auto_subscribe: true\n    queries:\n", stream);
      for (int query = Below(2); query >= 0; --query) {
        const int table = Below(kTables);
        Scope scope = {fmt::format("t{}", table)};
        const Sql joins = Joins(scope);
        const Sql rest = Sql(" FROM " + scope[0]) + joins + " WHERE " + Condition(scope, 3);
        sample.config += fmt::format("      - {}\n", JsonString("SELECT " + scope[0] + ".id" + rest.ours));
        sample.selects.push_back(fmt::format("WITH shared AS ({0}) SELECT '{1}:' || {1}.id{2}", cte.sqlite,
                                             scope[0], rest.sqlite));
      }
    }
    return sample;
  }

  Sample Edition2Sample() {
    older_ = true;
    const Sql where = Tree(3, [&]() -> Sql {
      if (Below(3) > 0) return Below(2) == 0 ? Filter("t0") : RequestMatch("t0");
      const std::string table = fmt::format("t{}", 1 + Below(kTables - 1));
      const Sql match = Below(3) > 0 ? Column(table) + " = " + Claim() : InArray(Claim(), table + ".list");
      const Sql tested = Below(3) > 0 ? Column("t0") : Claim();
      return tested + " IN (SELECT " + Column(table) + " FROM " + table + " WHERE " + match + " AND " +
             Filter(table) + ")";
    });
    return {Edition2("SELECT id FROM t0 WHERE " + where.ours),
            {"SELECT 't0:' || id FROM t0 WHERE " + where.sqlite}};
  }

  Sample BucketsSample() {
    older_ = true;
    in_buckets_ = true;
    const auto match = [&](const std::string& key, bool may_expand) {
      return Tree(1, [&] { return Column("t0") + " = " + key; }) + " OR " +
             (may_expand ? InArray(key, "t0.list") : Sql(key) + " = " + Constant());
    };
    const Sql where =
        "((" + match("bucket.x", true) + ") AND (" + match("bucket.y", false) + ")) AND " + Filter("t0");
    Sample sample;
    std::vector<std::string> parameters;
    for (int query = Below(3); query >= 0; --query) {
      const Sql keys = ParameterQuery();
      parameters.push_back(keys.ours);
      sample.selects.push_back(
          fmt::format("SELECT 't0:' || t0.id FROM t0, ({}) AS bucket WHERE {}", keys.sqlite, where.sqlite));
    }
    sample.config = Buckets(parameters, "SELECT id FROM t0 WHERE " + where.ours);
    return sample;
  }

 private:
  using Scope = std::vector<std::string>;

  int Below(size_t count) { return static_cast<int>(random_() % count); }
  std::string Pick(const std::vector<std::string>& choices) { return choices[Below(choices.size())]; }

  // Few values, so that many rows meet; among them some that are equal or unequal across types.
  std::string Json() {
    return Pick({"0", "1", "1", "1.0", "2", "2.5", R"("1")", R"("x")", R"("x")", "null"});
  }
  std::string JsonArray() {
    std::vector<std::string> elements(Below(4));
    for (std::string& element : elements) element = Json();
    return Below(8) == 0 ? "null" : fmt::format("[{}]", fmt::join(elements, ","));
  }

  Sql Constant() { return Pick({"0", "1", "1.0", "2", "'1'", "'x'"}); }
  Sql Column(const std::string& table) { return table + "." + Pick({"a", "b", "c"}); }
  Sql Claim() { return Claim(Pick({"a", "b", "c"})); }
  Sql Claim(const std::string& name) const {
    return {fmt::format(fmt::runtime(in_buckets_ ? "token_parameters.{}" : "auth.parameter('{}')"), name),
            fmt::format("json_extract(?1, '$.{}')", name)};
  }

  template <typename Leaf>
  Sql Tree(int depth, const Leaf& leaf) {
    if (depth == 0 || Below(3) == 0) return leaf();
    const Sql left = Tree(depth - 1, leaf);
    const std::string word = Pick({" AND ", " OR "});
    return "(" + left + word + Tree(depth - 1, leaf) + ")";
  }

  // Reads one table.
  Sql Filter(const std::string& table) {
    const Sql column = Column(table);
    switch (Below(9)) {
      case 0:
        return Not(Tree(1, [&] { return Filter(table); }));
      case 1:
        return column + " IS NOT NULL";
      case 2:
        return column + " = " + Column(table);
      case 3:
        return InArray(Constant(), table + ".list");
      case 4:
        return InArray(column, R"('[1, "x", null]')");
      case 5: {
        const Sql other = Constant();
        const Sql differs = column + " != " + other;
        return older_ ? differs : Sql(differs.ours, Not(column + " = " + other).sqlite);
      }
      default: {
        const std::string sign = Pick({" = ", " < ", " >= "});
        return column + sign + Constant();
      }
    }
  }

  Sql RequestFilter() {
    const Sql value = Constant();
    const Sql test = Below(2) == 0 ? Claim() + " = " + value : InArray(value, Claim("list"));
    return Below(3) == 0 ? Not(test) : test;
  }

  Sql RequestMatch(const std::string& table) {
    const Sql column = Column(table);
    switch (Below(7)) {
      case 0:
        return InArray(column, Claim("list"));
      case 1:
        return InArray(Claim(), table + ".list");
      case 2:
        return Overlap(table + ".list", Claim("list"));
      case 3:
        return "ifnull(" + column + ", 1) = " + Claim();
      default:
        return column + " = " + Claim();
    }
  }

  Sql TableMatch(const std::string& one, const std::string& other) {
    const Sql column = Column(one);
    return Below(5) == 0 ? InArray(column, other + ".list") : column + " = " + Column(other);
  }

  // Adds an alias to `scope`, and returns the table with it.
  std::string AddTable(Scope& scope) {
    scope.push_back(fmt::format("u{}", ++aliases_));
    return fmt::format("t{} AS {}", Below(kTables), scope.back());
  }

  // Each ON reads the new table, as one that no condition reads is ignored. Some are gates.
  Sql Joins(Scope& scope) {
    Sql joins = "";
    while (scope.size() < 4 && Below(3) == 0) {
      const std::string other = Pick(scope);
      const std::string table = AddTable(scope);
      joins = joins + " JOIN " + table + " ON " +
              (Below(5) == 0 ? RequestMatch(scope.back()) : TableMatch(other, scope.back()));
    }
    return joins;
  }

  // It may read a table of `outer`.
  Sql Subquery(const Scope& outer, int depth) {
    Scope scope;
    const std::string table = AddTable(scope);
    const Sql joins = Joins(scope);
    const Sql select = "SELECT " + Column(Pick(scope)) + " FROM " + table + joins;
    if (!outer.empty() && Below(4) == 0) scope.push_back(Pick(outer));
    return Below(8) == 0 ? select : select + " WHERE " + Condition(scope, depth);
  }

  Sql Condition(const Scope& scope, int depth) {
    return Tree(depth, [&]() -> Sql {
      const std::string table = Pick(scope);
      const int kind = Below(depth > 0 ? 12 : 8);
      if (kind < 2) return Filter(table);
      if (kind == 2) return RequestFilter();
      if (kind == 3) return TableMatch(table, Pick(scope));
      if (kind < 8) return RequestMatch(table);
      if (kind == 8 && has_cte_) return Column(table) + " IN shared";
      const Sql subquery = "(" + Subquery(scope, depth / 2) + ")";
      if (kind == 9) {
        return {table + ".list && " + subquery.ours,
                fmt::format("EXISTS (SELECT 1 FROM json_each({}.list) o WHERE o.value IN {})", table,
                            subquery.sqlite)};
      }
      if (Below(4) > 0) return Column(table) + " IN " + subquery;
      return (Below(2) == 0 ? Claim() : Constant()) + " IN " + subquery;
    });
  }

  Sql ParameterQuery() {
    const int kind = Below(4);
    const auto key = [&](const char* name) {
      if (kind == 0 || Below(4) == 0) return Claim() + name;
      return (kind == 1 ? Sql("value") : Column("t1")) + name;
    };
    const Sql x = key(" AS x");
    const Sql y = key(" AS y");
    const Sql select = "SELECT " + (Below(2) == 0 ? x + ", " + y : y + ", " + x);
    if (kind == 0) return select + " WHERE " + RequestFilter();
    if (kind == 1) return select + " FROM json_each(" + Claim("list") + ") WHERE value != 'null'";

    const Sql claim = Claim();
    const Sql match = Tree(1, [&] { return Column("t1") + " = " + claim; });
    const std::array<Sql, 4> others = {Filter("t1"), RequestFilter(), InArray(Column("t1"), Claim("list")),
                                       InArray(Claim(), "t1.list")};
    return select + " FROM t1 WHERE " + match + " AND " + others[Below(others.size())];
  }

  std::mt19937 random_;
  int aliases_ = 0;
  bool has_cte_ = false;
  bool older_ = false;
  bool in_buckets_ = false;
};

class Sqlite {
 public:
  Sqlite() { sqlite3_open(":memory:", &database_); }
  Sqlite(const Sqlite&) = delete;
  Sqlite& operator=(const Sqlite&) = delete;
  ~Sqlite() { sqlite3_close(database_); }

  // The first column of each row.
  std::set<std::string> Run(const std::string& sql, const std::string& argument = "") {
    sqlite3_stmt* statement = nullptr;
    sqlite3_prepare_v2(database_, sql.c_str(), -1, &statement, nullptr);
    if (statement == nullptr) throw std::runtime_error(fmt::format("{}: {}", sqlite3_errmsg(database_), sql));
    sqlite3_bind_text(statement, 1, argument.c_str(), -1, nullptr);
    std::set<std::string> values;
    while (sqlite3_step(statement) == SQLITE_ROW) {
      values.emplace(reinterpret_cast<const char*>(sqlite3_column_text(statement, 0)));
    }
    if (sqlite3_finalize(statement) != SQLITE_OK) throw std::runtime_error(sqlite3_errmsg(database_));
    return values;
  }

 private:
  sqlite3* database_ = nullptr;
};

// Columns have no declared type, and so no affinity.
std::string FillTables(Generator& generator, Sqlite& sqlite) {
  std::string rows;
  for (int table = 0; table < kTables; ++table) {
    sqlite.Run(fmt::format("CREATE TABLE t{} (id, a, b, c, list)", table));
    for (int id = 0; id < kRowsPerTable; ++id) {
      const std::string row = generator.Row(id);
      rows += fmt::format("t{} {}\n", table, row);
      sqlite.Run(
          fmt::format(
              "INSERT INTO t{} VALUES (?1 ->> 'id', ?1 ->> 'a', ?1 ->> 'b', ?1 ->> 'c', ?1 ->> 'list')",
              table),
          row);
    }
  }
  return rows;
}

void CompareWithSqlite(Sample (Generator::*make_sample)(), unsigned seeds) {
  unsigned with_rows = 0;
  unsigned with_nothing = 0;
  const unsigned first = seeds * GTEST_FLAG_GET(random_seed);
  for (unsigned seed = first; seed < first + seeds; ++seed) {
    Generator generator(seed);
    const Sample sample = (generator.*make_sample)();
    const Status compiled = CompilePlan(sample.config, "public", "config").status();
    if (compiled.message().find("multiply out") != std::string_view::npos) continue;
    ASSERT_TRUE(compiled.ok()) << compiled.message() << "\n" << sample.config;

    Sqlite sqlite;
    Sandbox sandbox(sample.config);
    const std::string rows = FillTables(generator, sqlite);
    ASSERT_TRUE(sandbox.Insert(rows).ok()) << sample.config << rows;
    for (int user = 0; user < kUsers; ++user) {
      // The first has no claims, and the second none that any row has.
      const std::array<std::string, 3> choices = {"{}", R"({"a":9,"b":"y","c":"1.0","list":[7]})",
                                                  generator.Row(0)};
      const std::string& claims = choices[std::min(user, 2)];
      std::set<std::string> expected;
      for (const std::string& select : sample.selects) expected.merge(sqlite.Run(select, claims));
      ++(expected.empty() ? with_nothing : with_rows);

      const std::string token =
          fmt::format(R"({{"parameters":{}{}{})", claims, user == 0 ? "" : ",", claims.substr(1));
      ASSERT_EQ(sandbox.Ids(RequestWith(token)), fmt::format("{}", fmt::join(expected, " ")))
          << "seed " << seed << ", claims " << claims << "\n"
          << sample.config << rows;
    }
  }
  // Otherwise the samples prove little.
  EXPECT_GT(with_rows, seeds * kUsers / 12);
  EXPECT_GT(with_nothing, seeds * kUsers / 12);
}

using BucketMap = std::map<std::pair<DefinitionIndex, std::string>, std::pair<int, std::vector<Reason>>>;

void Merge(const Resolution& resolution, BucketMap& buckets) {
  if (resolution.whole) buckets.clear();
  for (const auto& [definition, key, priority, reasons] : resolution.buckets) {
    buckets[{definition, key}] = {priority, reasons};
    if (reasons.empty()) buckets.erase({definition, key});
  }
}

// Keeps one request resolved as it is moved from one state of the data to another.
class Follower final : public LookupReader {
 public:
  Follower(const Plan& plan, Request request) : plan_(plan), request_(std::move(request)) {}

  // False if it had to resolve afresh.
  bool MoveTo(Sandbox& data) {
    data_ = &data;
    std::vector<EntryChange> changes;
    for (auto& [place, held] : read_) {
      const Entries now = EntriesOf(place.first, place.second);
      Entries gone;
      Entries come;
      std::ranges::set_difference(held, now, std::inserter(gone, gone.end()));
      std::ranges::set_difference(now, held, std::inserter(come, come.end()));
      for (const std::string& entry : gone) changes.push_back({place.first, place.second, entry, ""});
      for (const std::string& entry : come) changes.push_back({place.first, place.second, "", entry});
      held = now;
    }
    if (const auto update = resolver_ ? resolver_->Update(changes) : Error(Code::kLimit, "none");
        update.ok()) {
      Merge(*update, buckets);
      return true;
    }
    read_.clear();
    Merge(Must(resolver_.emplace(plan_, request_, limits_, *this).Start()), buckets);
    return false;
  }

  Status Read(DefinitionIndex index, std::span<const std::string> lookups, const Visit& visit) override {
    for (const std::string& key : lookups)
      EXPECT_TRUE(read_.try_emplace({index, key}, EntriesOf(index, key)).second);
    return data_->Read(index, lookups, visit);
  }

  BucketMap buckets;

 private:
  using Entries = std::multiset<std::string>;

  Entries EntriesOf(DefinitionIndex index, const std::string& key) const {
    Entries entries;
    Must(data_->Read(index, {&key, 1}, [&](size_t, std::string_view entry) {
      entries.emplace(entry);
      return Status();
    }));
    return entries;
  }

  const Plan& plan_;
  const Request request_;
  const Limits limits_;
  Sandbox* data_ = nullptr;
  std::map<std::pair<DefinitionIndex, std::string>, Entries> read_;
  std::optional<Resolver> resolver_;
};

TEST(DifferentialTest, FollowingChangesEqualsResolvingAfresh) {
  constexpr unsigned kSeeds = 400;
  unsigned followed = 0;  // Changes to the buckets.
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    Generator generator(seed + (kSeeds * GTEST_FLAG_GET(random_seed)));
    const std::string config = generator.Edition3Sample().config;
    const auto plan = CompilePlan(config, "public", "config");
    if (!plan.ok()) continue;
    const Request request = RequestWith(generator.Row(0));
    Follower follower(**plan, request);
    std::vector<std::string> rows(size_t{kTables} * kRowsPerTable);
    std::minstd_rand random(seed + 1);
    for (int round = 0; round < 25; ++round) {
      for (size_t count = 1 + (random() % 8); count > 0; --count) {
        const int slot = static_cast<int>(random() % rows.size());
        rows[slot] =
            random() % 4 == 0 ? "" : fmt::format("t{} {}\n", slot % kTables, generator.Row(slot / kTables));
      }
      Sandbox data(config);
      ASSERT_OK(data.Insert(fmt::format("{}", fmt::join(rows, ""))));
      BucketMap expected;
      Merge(Must(data.Resolve(request)), expected);
      const bool differs = expected != follower.buckets;
      followed += follower.MoveTo(data) && differs ? 1 : 0;
      ASSERT_TRUE(follower.buckets == expected) << "seed " << seed << ", round " << round << "\n" << config;
    }
  }
  EXPECT_GT(followed, kSeeds);
}

TEST(DifferentialTest, Edition3) { CompareWithSqlite(&Generator::Edition3Sample, 600); }
TEST(DifferentialTest, Edition2) { CompareWithSqlite(&Generator::Edition2Sample, 300); }
TEST(DifferentialTest, BucketDefinitions) { CompareWithSqlite(&Generator::BucketsSample, 300); }

}  // namespace
}  // namespace sakia::rules
