#include "rules/compiler.h"

#include <algorithm>
#include <array>
#include <set>

#include "rules/branches.h"
#include "rules/chain.h"
#include "rules/flatten.h"
#include "rules/lexer.h"
#include "rules/parser.h"
#include "rules/program_builder.h"

namespace sakia::rules {
namespace {

// Whether the client alone picks the buckets: the route reads its parameters, and nothing from its token.
bool TrustsTheClient(const Route& route) {
  bool client = false;
  bool token = false;
  const auto note = [&](const Expression& node) {
    if (node.kind != Expression::Kind::kRequest) return;
    (node.part == RequestPart::kUserId || node.part == RequestPart::kClaims ? token : client) = true;
  };
  for (const Expr& filter : route.filters) Visit(*filter, note);
  for (const Route::Binding& binding : route.bindings) Visit(*binding.value, note);
  for (const Step& step : route.steps) Visit(step.scan, note);
  return client && !token;
}

// Payloads keep the expressions of bucket_definitions. Returns the first part of `syntax` that those lack.
const Syntax* FindStreamOnly(const Syntax& syntax) {
  constexpr auto kOperators = std::to_array<std::string_view>(
      {"between", "is true", "is false", "unary +", "not in", "&&", "%", "&", "|", "<<", ">>"});
  using Kind = Syntax::Kind;
  if (syntax.kind == Kind::kCase || syntax.kind == Kind::kSimpleCase || syntax.kind == Kind::kList ||
      (syntax.kind == Kind::kCall && !syntax.qualifier.empty()) ||
      (syntax.kind == Kind::kOperator && std::ranges::count(kOperators, syntax.name) > 0)) {
    return &syntax;
  }
  for (const Syntax& arg : syntax.args) {
    if (const Syntax* found = FindStreamOnly(arg)) return found;
  }
  return nullptr;
}

class Compiler {
 public:
  Compiler(const Options& options, std::string_view default_schema, Reporter& reporter)
      : default_schema_(default_schema), reporter_(reporter), builder_(options) {}

  std::unique_ptr<const Program> Run(const Document& document) && {
    ReadCtes(document.with, "", global_, {default_schema_, {&global_}});
    for (const StreamEntry& stream : document.streams) CompileStream(stream);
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
  std::optional<FlatQuery> FlattenAndNote(const Select& select, QueryRole role, const Names& names) {
    std::optional<FlatQuery> query = Flatten(select, role, names, reporter_);
    if (!query) return query;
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
      const auto [entry, is_new] =
          ctes.emplace(FoldCase(text->key), Cte{text->key_position, ParseSelect(sql, reporter_)});
      if (!is_new)
        reporter_.Error(
            text->key_position,
            fmt::format("{}two CTEs are called \"{}\", as case is ignored; rename one", owner, entry->first));
      cte_names_.emplace_back(entry->first, text->key_position);
    }
    for (auto& [name, cte] : ctes) {
      if (cte.select == nullptr) continue;
      std::optional<FlatQuery> query = FlattenAndNote(*cte.select, QueryRole::kCte, names);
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

  void CompileStream(const StreamEntry& entry) {
    const std::string owner = fmt::format("stream \"{}\"", entry.stream.name);
    Ctes local;
    const Names names{default_schema_, {&local, &global_}};
    ReadCtes(entry.with, owner + ", ", local, names);

    std::vector<PlannedBranch> planned;
    for (const Yaml* text : entry.queries) {
      const Span sql = reporter_.AddSql(*text, owner);
      const std::unique_ptr<Select> select = ParseSelect(sql, reporter_);
      std::optional<FlatQuery> query =
          select ? FlattenAndNote(*select, QueryRole::kStream, names) : std::nullopt;
      const std::optional<std::vector<Branch>> branches =
          query ? SplitIntoBranches(*query, reporter_) : std::nullopt;
      if (!branches) continue;
      if (planned.size() + branches->size() > kMaxBranchesPerStream) {
        reporter_.Error(entry.position,
                        fmt::format("{}: its queries have more than {} branches; split the stream", owner,
                                    kMaxBranchesPerStream));
        return;
      }
      for (const Branch& branch : *branches) {
        planned.push_back(PlanBranch(*query, branch));
        if (entry.accepts_dangerous || !TrustsTheClient(planned.back().route)) continue;
        reporter_.Warn(
            sql,
            "any client can get these rows by choosing its parameters; check them against auth, or "
            "set accept_potentially_dangerous_queries");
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
    const std::unique_ptr<Select> select = ParseSelect(sql, reporter_);
    if (select == nullptr) return;
    if (select->distinct || select->from.size() != 1 || select->from[0].call || select->from[0].select) {
      reporter_.Error(sql, "a payload is a plain SELECT from one table");
      return;
    }
    // A payload need not read any column.
    select->columns.insert(select->columns.begin(), {{.kind = Syntax::Kind::kStar, .span = sql}});
    for (const auto& [value, alias] : select->columns) {
      if (const Syntax* part = FindStreamOnly(value))
        reporter_.Error(part->span, "only streams can use this; select plain columns");
      if (alias.empty() && value.kind != Syntax::Kind::kColumn && value.kind != Syntax::Kind::kStar) {
        reporter_.Error(value.span, "an expression in a payload needs a name; add AS");
      }
    }
    Flatten(*select, QueryRole::kEvent, {default_schema_}, reporter_);
  }

  std::string_view default_schema_;
  Reporter& reporter_;
  ProgramBuilder builder_;
  Ctes global_;
  std::vector<std::pair<std::string, TextPosition>> cte_names_;
  std::set<std::string> table_names_;
};

}  // namespace

std::unique_ptr<const Program> CompileDocument(const Document& document, std::string_view default_schema,
                                               Reporter& reporter) {
  return Compiler(document.options, default_schema, reporter).Run(document);
}

}  // namespace sakia::rules
