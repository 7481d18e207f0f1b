#include "rules/compiler.h"

#include <algorithm>
#include <set>

#include "rules/branches.h"
#include "rules/bucket_queries.h"
#include "rules/chain.h"
#include "rules/flatten.h"
#include "rules/lexer.h"
#include "rules/parser.h"
#include "rules/program_builder.h"
#include "rules/schema_check.h"

namespace sakia::rules {
namespace {

std::set<RequestPart> PartsRead(const Route& route) {
  std::set<RequestPart> parts;
  const auto note = [&](const Expression& node) {
    if (node.kind == Expression::Kind::kRequest) parts.insert(node.part);
  };
  for (const Expr& filter : route.filters) Visit(*filter, note);
  for (const Route::Binding& binding : route.bindings) Visit(*binding.value, note);
  for (const Step& step : route.steps) Visit(step.scan, note);
  return parts;
}

class Compiler {
 public:
  Compiler(const Options& options, std::string_view default_schema, const std::vector<KnownTable>* tables,
           Reporter& reporter)
      : default_schema_(default_schema), tables_(tables), reporter_(reporter), builder_(options) {}

  std::unique_ptr<const Program> Run(const Document& document) && {
    ReadCtes(document.with, "", global_, {default_schema_, {&global_}});
    for (const StreamEntry& entry : document.streams) {
      if (entry.dialect == Dialect::kBuckets) {
        CompileBuckets(entry);
      } else {
        CompileStream(entry);
      }
    }
    for (const EventEntry& event : document.events) {
      for (const Yaml* payload : event.payloads)
        CheckPayload(reporter_.AddSql(*payload, fmt::format("event \"{}\"", event.name)));
    }
    WarnAboutCtes(global_);
    for (const auto& [name, position] : cte_names_) {
      if (!table_names_.contains(name)) continue;
      reporter_.Warn(
          position, fmt::format("the CTE \"{}\" hides the table of that name from queries; rename it", name));
    }
    return std::move(builder_).Finish();
  }

 private:
  std::optional<FlatQuery> ReadQuery(Span sql, QueryRole role, Dialect dialect, const Names& names) {
    const std::unique_ptr<Select> select = ParseSelect(sql, dialect, reporter_);
    return select ? FlattenAndNote(*select, role, dialect, names) : std::nullopt;
  }

  std::optional<FlatQuery> ReadSyncedQuery(const Yaml& text, Span sql, Dialect dialect, const Names& names) {
    std::optional<FlatQuery> query = ReadQuery(sql, QueryRole::kSynced, dialect, names);
    if (!query) return query;
    const Item& synced = query->items[query->synced];
    builder_.NoteQuery(synced.alias.empty() ? synced.table->name : synced.alias, text.text);
    return query;
  }

  std::optional<FlatQuery> FlattenAndNote(const Select& select, QueryRole role, Dialect dialect,
                                          const Names& names) {
    std::optional<FlatQuery> query = Flatten(select, role, dialect, names, reporter_);
    if (!query) return query;
    if (tables_ != nullptr) CheckAgainstSchema(*query, *tables_, reporter_);
    for (const Item& item : query->items) {
      if (item.table) table_names_.insert(item.table->name);
    }
    return query;
  }

  // Each is checked on its own, so that its errors are reported once, and even if nothing uses it.
  void ReadCtes(const std::vector<const Yaml*>& texts, std::string_view owner, Ctes& ctes,
                const Names& names) {
    for (const Yaml* text : texts) {
      const Span sql = reporter_.AddSql(*text, fmt::format("{}CTE \"{}\"", owner, text->key));
      const auto [entry, is_new] = ctes.emplace(
          FoldCase(text->key), Cte{text->key_position, ParseSelect(sql, Dialect::kEdition3, reporter_)});
      if (!is_new)
        reporter_.Error(
            text->key_position,
            fmt::format("{}two CTEs are called \"{}\", as case is ignored; rename one", owner, entry->first));
      cte_names_.emplace_back(entry->first, text->key_position);
    }
    for (auto& [name, cte] : ctes) {
      if (cte.select == nullptr) continue;
      std::optional<FlatQuery> query =
          FlattenAndNote(*cte.select, QueryRole::kCte, Dialect::kEdition3, names);
      if (!query || !SplitIntoBranches(*query, reporter_)) cte.select = nullptr;
    }
  }

  void WarnAboutCtes(const Ctes& ctes) {
    if (reporter_.errors() > 0) return;  // A query that did not parse may have used them.
    for (const auto& [name, cte] : ctes) {
      if (!cte.used)
        reporter_.Warn(cte.position, fmt::format("the CTE \"{}\" is never used; remove it", name));
    }
  }

  void WarnAboutRoute(const Route& route, const StreamEntry& entry, Span sql) {
    const std::set<RequestPart> parts = PartsRead(route);
    const bool reads_token = parts.contains(RequestPart::kUserId) || parts.contains(RequestPart::kClaims);
    if (!parts.empty() && !reads_token && !entry.accepts_dangerous) {
      reporter_.Warn(
          sql,
          "any client can get these rows by choosing its parameters; check them against its token, "
          "or set accept_potentially_dangerous_queries");
    }
    if (entry.dialect == Dialect::kEdition2 && entry.stream.auto_subscribe &&
        parts.contains(RequestPart::kSubscription)) {
      reporter_.Warn(sql, "subscription parameters are NULL under auto_subscribe; remove one or the other");
    }
  }

  // Such a table is left out of the plan, so it is no gate, though in SQL an empty one would be.
  void WarnAboutIdleTables(const FlatQuery& query) {
    const std::set<Source> tested = query.SourcesOf(*query.condition);
    for (const Item& item : query.items) {
      if (!item.table || item.source == query.synced || tested.contains(item.source)) continue;
      reporter_.Warn(
          item.span,
          "no condition reads this table, so it is ignored even if it is empty; test a column of it");
    }
  }

  // Returns the names of the keys, or nothing if the query that sets them has an error.
  std::optional<KeyNames> PlanParameters(const StreamEntry& entry, const std::string& owner,
                                         std::vector<Route>& routes) {
    if (entry.parameters.empty()) {
      routes.push_back({.priority = entry.stream.priority});
      return KeyNames();
    }
    std::optional<KeyNames> keys;
    for (const Yaml* text : entry.parameters) {
      const Span sql = reporter_.AddSql(*text, owner);
      std::optional<FlatQuery> flat =
          ReadQuery(sql, QueryRole::kParameters, entry.dialect, {default_schema_});
      std::optional<ParameterQuery> query =
          flat ? PlanParameterQuery(*std::move(flat), reporter_) : std::nullopt;
      if (query && text == entry.parameters[0]) keys = query->keys;
      if (!query || !keys) continue;

      if (query->priority && entry.has_priority) {
        reporter_.Error(sql, "both `priority` and _priority are set; remove one");
      }
      if (!std::ranges::includes(*keys, query->keys)) {
        reporter_.Error(sql,
                        "this selects a key that the first parameter query lacks; give them the same names");
      } else if (query->keys != *keys) {
        reporter_.Warn(sql,
                       "this lacks a key of the first parameter query, so it selects nothing; add the key");
      } else {
        for (Route& route : query->routes) {
          WarnAboutRoute(route, entry, sql);
          route.priority = query->priority.value_or(entry.stream.priority);
          routes.push_back(std::move(route));
        }
      }
    }
    return keys;
  }

  void CompileBuckets(const StreamEntry& entry) {
    const std::string owner = fmt::format("bucket definition \"{}\"", entry.stream.name);
    std::vector<Route> routes;
    const std::optional<KeyNames> keys = PlanParameters(entry, owner, routes);
    std::vector<Output> outputs;
    for (const Yaml* text : entry.queries) {
      std::optional<FlatQuery> query =
          ReadSyncedQuery(*text, reporter_.AddSql(*text, owner), entry.dialect, {default_schema_});
      if (!query || !keys) continue;
      if (auto planned = PlanDataQuery(*std::move(query), *keys, reporter_)) {
        std::ranges::move(*planned, std::back_inserter(outputs));
      }
    }
    if (!HasRoom(routes.size() + outputs.size(), entry, owner)) return;
    builder_.AddBuckets(entry.stream, std::move(routes), std::move(outputs));
  }

  bool HasRoom(size_t branches, const StreamEntry& entry, std::string_view owner) {
    if (branches <= kMaxBranchesPerStream) return true;
    reporter_.Error(entry.position, fmt::format("{}: its queries have more than {} branches; split it", owner,
                                                kMaxBranchesPerStream));
    return false;
  }

  void CompileStream(const StreamEntry& entry) {
    const std::string owner = fmt::format("stream \"{}\"", entry.stream.name);
    if (entry.dialect == Dialect::kEdition2) {
      reporter_.Warn(entry.position,
                     owner + ": edition 2 has an early form of streams; move to `edition: 3`");
    }
    Ctes local;
    const Names names{default_schema_, {&local, &global_}};
    ReadCtes(entry.with, owner + ", ", local, names);

    std::vector<PlannedBranch> planned;
    for (const Yaml* text : entry.queries) {
      const Span sql = reporter_.AddSql(*text, owner);
      std::optional<FlatQuery> query = ReadSyncedQuery(*text, sql, entry.dialect, names);
      const std::optional<std::vector<Branch>> branches =
          query ? SplitIntoBranches(*query, reporter_) : std::nullopt;
      if (!branches) continue;
      if (!HasRoom(planned.size() + branches->size(), entry, owner)) return;
      WarnAboutIdleTables(*query);
      for (const Branch& branch : *branches) {
        planned.push_back(PlanBranch(*query, branch));
        WarnAboutRoute(planned.back().route, entry, sql);
      }
    }
    if (const size_t count = builder_.AddStream(entry.stream, std::move(planned));
        count > kMaxDefinitionsPerStream) {
      reporter_.Error(entry.position,
                      fmt::format("{}: its queries make {} kinds of bucket, and the limit is {}; use the "
                                  "same parameters in more of them, or split the stream",
                                  owner, count, kMaxDefinitionsPerStream));
    }
    WarnAboutCtes(local);
  }

  void CheckPayload(Span sql) {
    const std::unique_ptr<Select> select = ParseSelect(sql, Dialect::kBuckets, reporter_);
    if (select == nullptr) return;
    select->conditions.clear();  // A payload's WHERE is ignored.
    Flatten(*select, QueryRole::kEvent, Dialect::kBuckets, {default_schema_}, reporter_);
  }

  std::string_view default_schema_;
  const std::vector<KnownTable>* tables_;
  Reporter& reporter_;
  ProgramBuilder builder_;
  Ctes global_;
  std::vector<std::pair<std::string, TextPosition>> cte_names_;
  std::set<std::string> table_names_;
};

}  // namespace

std::unique_ptr<const Program> CompileDocument(const Document& document, std::string_view default_schema,
                                               const std::vector<KnownTable>* tables, Reporter& reporter) {
  return Compiler(document.options, default_schema, tables, reporter).Run(document);
}

}  // namespace sakia::rules
