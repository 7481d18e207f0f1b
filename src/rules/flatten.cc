#include "rules/flatten.h"

#include <algorithm>
#include <utility>

#include "rules/json_tree.h"
#include "rules/lexer.h"
#include "rules/request_values.h"

namespace sakia::rules {
namespace {

using Kind = Expression::Kind;

constexpr const char* kOnlyInParameters =
    "only a parameter query can read the request; select this there, and match it here as bucket.name";

// What a name in FROM stands for: a table with any columns, or a fixed list of them.
struct Named {
  std::string name;  // As from NameInFrom.
  std::optional<int> table;
  std::vector<OutputColumn> columns;
  bool is_each = false;
  bool broken = false;  // Its error is reported; its uses are not errors too.
};

struct Scope {
  const Scope* parent = nullptr;
  std::vector<Named> from;
};

// A SELECT inside another.
struct Inlined {
  std::vector<OutputColumn> columns;
  std::vector<Expr> conditions;
};

// After an error it carries on with NULL in place of the faulty part, to find the other errors.
class Flattener {
 public:
  Flattener(QueryRole role, Dialect dialect, const Names& names, Reporter& reporter)
      : role_(role), names_(names), reporter_(reporter), query_{dialect} {}

  std::optional<FlatQuery> Run(const Select& select) {
    Inlined top;
    if (role_ == QueryRole::kCte) {
      in_cte_ = &select;
      top = Inline(select, nullptr);
    } else {
      Scope scope;
      BindFrom(select, scope, top.conditions);
      if (role_ == QueryRole::kParameters) {
        BindKeys(select, scope);
      } else {
        BindOutputs(select, scope);
      }
    }
    query_.condition = Combine("and", std::move(top.conditions), select.span);
    return failed_ ? std::nullopt : std::optional(std::move(query_));
  }

 private:
  bool is_edition3() const { return query_.dialect == Dialect::kEdition3; }
  std::string NameInFrom(const std::string& name) const { return is_edition3() ? FoldCase(name) : name; }

  Expr Fail(Span span, std::string_view message) {
    if (!gave_up_) reporter_.Error(span, message);
    failed_ = true;
    return MakeLiteral({}, span);
  }

  // Past a limit, the rest of the query is skipped.
  Expr GiveUp(Span span, std::string_view message) {
    Expr null = Fail(span, message);
    gave_up_ = true;
    return null;
  }

  Cte* FindCte(const std::string& name, Span span) {
    for (Ctes* ctes : names_.ctes) {
      const auto found = ctes->find(FoldCase(name));
      if (found == ctes->end()) continue;
      if (in_cte_ == nullptr) return &found->second;
      if (role_ == QueryRole::kCte && found->second.select.get() != in_cte_) {
        reporter_.Warn(span, "one CTE cannot use another, so this is read as a table or column; inline it");
      }
      break;
    }
    return nullptr;
  }

  std::optional<Inlined> InlineCte(Cte& cte) {
    cte.used = true;
    failed_ = failed_ || cte.select == nullptr;
    if (cte.select == nullptr || gave_up_) return std::nullopt;
    in_cte_ = cte.select.get();
    Inlined inlined = Inline(*cte.select, nullptr);
    in_cte_ = nullptr;
    return inlined;
  }

  Inlined Inline(const Select& select, const Scope* parent) {
    Inlined inlined;
    Scope scope{is_edition3() ? parent : nullptr};
    BindFrom(select, scope, inlined.conditions);
    for (const SelectColumn& column : select.columns)
      inlined.columns.push_back({NameOf(column), Bind(column.value, scope)});
    return inlined;
  }

  std::string NameOf(const SelectColumn& column) const {
    if (!column.alias.empty()) return column.alias;
    return column.value.kind == Syntax::Kind::kColumn ? column.value.name
                                                      : std::string(reporter_.Text(column.value.span));
  }

  void BindFrom(const Select& select, Scope& scope, std::vector<Expr>& conditions) {
    for (const FromItem& item : select.from) {
      if (++tables_ > kMaxTablesPerQuery) {
        GiveUp(item.span, fmt::format("the query reads more than {} tables and subqueries; split it",
                                      kMaxTablesPerQuery));
        return;
      }
      Named named = BindFromItem(item, scope, conditions);
      named.name = NameInFrom(item.alias.empty() ? item.name : item.alias);
      if (!named.name.empty() && std::ranges::count(scope.from, named.name, &Named::name) > 0) {
        Fail(item.span, "two tables in this FROM have the same name; give one an alias");
      }
      if (item.column_aliases.size() > named.columns.size() && !named.broken) {
        Fail(item.span, "only the columns of a subquery can be renamed, with at most one name for each");
        named.broken = true;
      }
      for (size_t i = 0; i < std::min(item.column_aliases.size(), named.columns.size()); ++i) {
        named.columns[i].name = item.column_aliases[i];
      }
      scope.from.push_back(std::move(named));
    }
    for (const Syntax& condition : select.conditions) conditions.push_back(Bind(condition, scope));
  }

  Named BindFromItem(const FromItem& item, const Scope& scope, std::vector<Expr>& conditions) {
    if (item.call) return BindEach(*item.call, scope);
    Cte* cte = item.select == nullptr && item.schema.empty() ? FindCte(item.name, item.span) : nullptr;
    if (item.select == nullptr && cte == nullptr) return BindTable(item);
    std::optional<Inlined> inlined = cte ? InlineCte(*cte) : Inline(*item.select, &scope);
    if (!inlined) return {.broken = true};
    conditions.insert(conditions.end(), inlined->conditions.begin(), inlined->conditions.end());
    return {.columns = std::move(inlined->columns)};
  }

  Named BindTable(const FromItem& item) {
    constexpr std::string_view kTag = "default.";
    std::string schema = item.schema.empty() ? std::string(names_.default_schema) : item.schema;
    if (item.schema.starts_with(kTag)) {
      schema.erase(0, kTag.size());
    } else if (item.schema.find('.') != std::string::npos) {
      reporter_.Warn(item.span,
                     "the only connection tag is `default`, so all of this is taken as a schema's name");
    }
    const int place = static_cast<int>(query_.items.size());
    query_.items.push_back(
        {item.span, place, TablePattern{std::move(schema), item.name}, item.alias, item.alias_is_quoted});
    return {.table = place};
  }

  Named BindEach(const Syntax& call, const Scope& scope) {
    std::optional<int> place;
    if (call.name != "json_each" || call.args.empty() || (call.args.size() > 1 && is_edition3())) {
      Fail(call.span, "the only table function is json_each, with one argument");
    } else {
      if (call.args.size() > 1)
        reporter_.Warn(call.span,
                       "json_each takes 1 argument, and extra ones are ignored; follow a path with ->");
      place = query_.AddEach(BindArray(call.args[0], scope), call.span, reporter_);
    }
    failed_ = failed_ || !place;
    if (!place) return {.broken = true};
    return {.columns = {{"key", Make({Kind::kElementKey, call.span, *place})},
                        {"value", Make({Kind::kElementValue, call.span, *place})}},
            .is_each = true};
  }

  // Only edition 3 names a column by its text.
  void CheckNamed(const SelectColumn& column) {
    if (!column.alias.empty() || column.value.kind == Syntax::Kind::kColumn) return;
    if (is_edition3()) {
      reporter_.Warn(column.value.span, "this column is named by its text; give it a name with AS");
    } else {
      Fail(column.value.span, "this expression needs a name; add AS");
    }
  }

  void BindKeys(const Select& select, const Scope& scope) {
    for (const FromItem& item : select.from) {
      if (item.call || item.alias.empty() || item.alias == item.name) continue;
      Fail(item.span, "the table of a parameter query cannot have an alias; remove it");
    }
    std::set<std::string> names;
    for (const SelectColumn& column : select.columns) {
      if (column.value.kind == Syntax::Kind::kStar) {
        Fail(column.value.span, "a parameter query cannot select *; name the bucket's keys");
        continue;
      }
      CheckNamed(column);
      if (!names.insert(NameOf(column)).second)
        Fail(column.value.span, "this name is selected twice; keep one");
      query_.columns.push_back({NameOf(column), Bind(column.value, scope)});
    }
  }

  // Before edition 3, the one table in FROM is synced even if no column reads it.
  void TakeOnlyTable(const Select& select, const Scope& scope) {
    if (scope.from.empty() || !scope.from[0].table) {
      Fail(select.span, "this query must read a table; write FROM and the table's name");
      return;
    }
    query_.synced = *scope.from[0].table;
    const bool has_id = std::ranges::any_of(select.columns, [&](const SelectColumn& column) {
      return column.value.kind == Syntax::Kind::kStar || NameOf(column) == "id";
    });
    if (!has_id && role_ == QueryRole::kSynced) {
      Fail(select.span, "clients need an id for each row; select `id`, `*` or a value AS id");
    }
  }

  void BindOutputs(const Select& select, const Scope& scope) {
    if (!is_edition3()) TakeOnlyTable(select, scope);
    bool aliased = false;
    for (const SelectColumn& column : select.columns) {
      const Span span = column.value.span;
      if (column.value.kind == Syntax::Kind::kStar) {
        if (aliased && is_edition3())
          reporter_.Warn(span, "* overwrites an earlier column that has a table column's name; put it first");
        BindStar(column.value, scope);
        continue;
      }
      aliased = aliased || !column.alias.empty();
      CheckNamed(column);
      AddOutput({NameOf(column), Bind(column.value, scope)}, span);
    }
    if (failed_) return;
    if (query_.synced == kRequest) {
      Fail(select.span, "the query selects no column of a table; select id or * FROM the table to sync");
    } else if (const Item& item = query_.items[query_.synced];
               scope.from.size() > 1 && !item.alias.empty() && !item.alias_is_quoted) {
      reporter_.Warn(item.span,
                     fmt::format("clients get these rows in a table called `{}`; drop the alias, or quote "
                                 "it if that is meant",
                                 item.alias));
    }
  }

  void BindStar(const Syntax& star, const Scope& scope) {
    const Named* named = nullptr;
    if (!star.qualifier.empty()) {
      named = FindNamed(star, scope);
    } else if (std::ranges::count(scope.from, false, &Named::is_each) == 1) {
      named = &*std::ranges::find(scope.from, false, &Named::is_each);
    } else {
      Fail(star.span, "* needs exactly one table in FROM; write table.*");
    }
    if (named == nullptr) return;
    for (const OutputColumn& column : named->columns) AddOutput(column, star.span);
    if (!named->table) return;
    SetSynced(*named->table, star.span);
    query_.columns.push_back({.fills_gaps = !is_edition3()});
  }

  void AddOutput(OutputColumn column, Span span) {
    if (!reporter_.Spend(column.value->size, span)) failed_ = gave_up_ = true;
    if (gave_up_) return;
    Visit(*column.value, [&](const Expression& node) {
      if (node.kind == Kind::kRequest) {
        Fail(span, "a column cannot depend on the request, because rows are prepared for all users at once");
      } else if (node.kind == Kind::kBucketKey) {
        Fail(span, "a column cannot be a bucket's key; select the column that is matched with it");
      } else if (node.is_element()) {
        Fail(span, "a column cannot come from json_each; select the array itself");
      } else if (node.kind == Kind::kSubquery || (node.Is("in array") && is_edition3())) {
        Fail(span, "IN a subquery or a JSON array is for conditions only; use IN ARRAY[a, b]");
      } else if (node.reads_table()) {
        SetSynced(node.place, span);
      }
    });
    query_.columns.push_back(std::move(column));
  }

  void SetSynced(int table, Span span) {
    if (query_.synced == kRequest) query_.synced = table;
    if (query_.synced != table)
      Fail(span, "all columns must come from one table; sync the other with a query of its own");
  }

  // The FROM item that the qualifier of `syntax` names. Null if an error was reported, now or before.
  const Named* FindNamed(const Syntax& syntax, const Scope& scope) {
    const std::string name = NameInFrom(syntax.qualifier);
    for (const Scope* level = &scope; level != nullptr; level = level->parent) {
      const auto found = std::ranges::find(level->from, name, &Named::name);
      if (found != level->from.end()) return found->broken ? nullptr : &*found;
    }
    Fail(syntax.span, WhyUnknown(name));
    return nullptr;
  }

  std::string WhyUnknown(const std::string& name) const {
    const bool of_request = name == "token_parameters" || name == "user_parameters" || name == "request";
    if (query_.dialect != Dialect::kBuckets && (of_request || name == "bucket")) {
      return "this belongs to bucket_definitions; use auth.user_id(), auth.parameter('name') or "
             "connection.parameter('name')";
    }
    if (name == "bucket") return "only a data query can use a bucket's keys";
    if (of_request && role_ != QueryRole::kParameters) return kOnlyInParameters;
    return fmt::format(
        "nothing in FROM is called `{}`; a table with an alias goes by that alias{}", name,
        query_.dialect == Dialect::kEdition2 ? ", and a subquery sees only its own table" : "");
  }

  Expr Bind(const Syntax& syntax, const Scope& scope) {
    if (gave_up_) return MakeLiteral({}, syntax.span);
    Expr bound = BindUnchecked(syntax, scope);
    if (!reporter_.Spend(1 + (syntax.name.size() / 16), syntax.span)) failed_ = gave_up_ = true;
    if (bound->size <= kMaxExpressionSize && bound->height <= 2 * kMaxExpressionHeight) return bound;
    return GiveUp(syntax.span, "with its subqueries inlined, this expression is too large; simplify it");
  }

  std::vector<Expr> BindAll(const std::vector<Syntax>& list, const Scope& scope) {
    std::vector<Expr> bound;
    bound.reserve(list.size());
    for (const Syntax& syntax : list) bound.push_back(Bind(syntax, scope));
    return bound;
  }

  Expr BindUnchecked(const Syntax& syntax, const Scope& scope) {
    switch (syntax.kind) {
      case Syntax::Kind::kConstant:
        return MakeLiteral(syntax.constant, syntax.span);
      case Syntax::Kind::kText:
        return MakeLiteral(Value::Text(syntax.name), syntax.span);
      case Syntax::Kind::kColumn:
        return BindColumn(syntax, scope);
      case Syntax::Kind::kCall:
        return syntax.qualifier.empty() ? BindCall(syntax, scope) : BindQualifiedCall(syntax, scope);
      case Syntax::Kind::kOperator:
        if (syntax.name == "in" || syntax.name == "not in") return BindIn(syntax, scope);
        if (syntax.name == "&&") return BindOverlap(syntax, scope);
        return MakeOperation(syntax.name, BindAll(syntax.args, scope), syntax.span);
      case Syntax::Kind::kCase:
      case Syntax::Kind::kSimpleCase:
        return BindCase(syntax, scope);
      case Syntax::Kind::kStar:
        return Fail(syntax.span, "a subquery or CTE cannot select *; name its columns");
      case Syntax::Kind::kList:
        return Fail(syntax.span,
                    "ARRAY and ROW can only follow IN; elsewhere write a JSON array, such as '[1, 2]'");
      case Syntax::Kind::kSubquery:
        break;
    }
    return Fail(syntax.span, "a subquery is not a value; write column IN (SELECT ...)");
  }

  Expr BindColumn(const Syntax& column, const Scope& scope) {
    if (role_ == QueryRole::kParameters) {
      if (Expr value = BindRequestColumn(column)) return value;
    } else if (role_ == QueryRole::kSynced && query_.dialect == Dialect::kBuckets &&
               column.qualifier == "bucket") {
      return Make({.kind = Kind::kBucketKey, .span = column.span, .text = column.name});
    }
    const Named* named = nullptr;
    if (column.qualifier.empty()) {
      const Scope* level = &scope;
      while (level->from.empty() && level->parent != nullptr) level = level->parent;
      if (level->from.size() != 1) {
        return Fail(column.span, "a bare column needs exactly one table in its FROM; write table.column");
      }
      named = level->from.data();
    } else {
      named = FindNamed(column, scope);
    }
    if (named == nullptr || named->broken) return MakeLiteral({}, column.span);
    if (named->table) return BindTableColumn(column, *named->table);

    const auto found =
        std::ranges::find(named->columns.rbegin(), named->columns.rend(), column.name, &OutputColumn::name);
    if (found == named->columns.rend()) {
      return Fail(column.span, named->is_each
                                   ? "json_each has only the columns key and value"
                                   : "the subquery or CTE has no such column; add it to its SELECT");
    }
    Expression use = *found->value;
    use.span = column.span;
    return Make(std::move(use));
  }

  Expr BindTableColumn(const Syntax& column, int table) const {
    const bool is_suffix = column.name == "_table_suffix" && !is_edition3() &&
                           role_ != QueryRole::kParameters && table == 0 &&
                           query_.items[table].table->name.ends_with('%');
    if (is_suffix) return Make({Kind::kMetadata, column.span, table, "table_suffix"});
    return Make({Kind::kColumn, column.span, table, column.name});
  }

  Expr BindCall(const Syntax& call, const Scope& scope) {
    std::vector<Expr> args = BindAll(call.args, scope);
    const Function* function = FindFunction(call.name);
    if (function == nullptr) {
      return Fail(
          call.span,
          fmt::format("sync queries have no function `{}`; {}", call.name,
                      call.name == "coalesce" ? "use ifnull" : "compute this in the database or the client"));
    }
    if (args.size() < function->fewest || args.size() > function->most) {
      const std::string more = function->most == function->fewest || function->most == Function::kAny
                                   ? ""
                                   : fmt::format(" or {}", function->most);
      const std::string message =
          fmt::format("{} takes {}{} argument(s), not {}", call.name, function->fewest, more, args.size());
      if (is_edition3()) return Fail(call.span, message);
      reporter_.Warn(call.span, message + "; missing ones are NULL, and extra ones are ignored");
      args.resize(std::clamp(args.size(), function->fewest, function->most), MakeLiteral({}, call.span));
    }
    return Make({.kind = Kind::kCall, .span = call.span, .function = function, .args = std::move(args)});
  }

  Expr BindQualifiedCall(const Syntax& call, const Scope& scope) {
    if (call.reads_metadata()) return BindMetadata(call, scope);
    const Result<Expr> value = BindRequestCall(call, BindAll(call.args, scope), query_.dialect);
    if (!value.ok()) return Fail(call.span, value.status().message());
    const bool allowed = query_.dialect != Dialect::kBuckets || role_ == QueryRole::kParameters;
    return allowed ? *value : Fail(call.span, kOnlyInParameters);
  }

  Expr BindMetadata(const Syntax& call, const Scope& scope) {
    const Named* named = FindNamed(call, scope);
    if (named == nullptr) return MakeLiteral({}, call.span);
    if (!named->table || !call.args.empty())
      return Fail(call.span, "this takes no arguments, and needs a table before the dot");
    if (call.name == "table_suffix" && !query_.items[*named->table].table->name.ends_with('%')) {
      reporter_.Warn(call.span, "this is always '', because the table's name does not end in %");
    }
    return Make({Kind::kMetadata, call.span, *named->table, call.name});
  }

  Expr BindCase(const Syntax& syntax, const Scope& scope) {
    std::vector<Expr> args = BindAll(syntax.args, scope);
    if (syntax.kind == Syntax::Kind::kSimpleCase) {
      for (size_t i = 1; i + 1 < args.size(); i += 2)
        args[i] = MakeOperation("=", {args[0], args[i]}, syntax.span);
      args.erase(args.begin());
    }
    return Make({.kind = Kind::kCase, .span = syntax.span, .args = std::move(args)});
  }

  Expr BindArray(const Syntax& syntax, const Scope& scope) {
    Arena arena;
    if (syntax.kind == Syntax::Kind::kText && JsonParser().Parse(syntax.name, arena) == nullptr) {
      reporter_.Warn(syntax.span,
                     R"(this is not JSON, so the test always fails; write '["a", "b"]' or ARRAY['a', 'b'])");
    }
    return Bind(syntax, scope);
  }

  // The right side of IN or a side of &&. If it is a subquery or CTE, `value` is its column and `conditions`
  // are set; otherwise `value` is a JSON array.
  struct Set {
    Expr value;
    std::optional<std::vector<Expr>> conditions;
  };

  Set BindSet(const Syntax& syntax, const Scope& scope) {
    const bool bare = syntax.kind == Syntax::Kind::kColumn && syntax.qualifier.empty();
    Cte* cte = bare ? FindCte(syntax.name, syntax.span) : nullptr;
    if (cte == nullptr && syntax.kind != Syntax::Kind::kSubquery) return {BindArray(syntax, scope)};
    std::optional<Inlined> inlined = cte ? InlineCte(*cte) : Inline(*syntax.select, &scope);
    if (!inlined) return {MakeLiteral({}, syntax.span)};
    if (inlined->columns.size() != 1)
      return {Fail(syntax.span, "this must select exactly one column; write (SELECT column FROM ...)")};
    if (!is_edition3() && query_.SourcesOf(*inlined->columns[0].value).empty()) {
      // In edition 2 the subquery's table needs a row, even if nothing else reads it.
      const int table = static_cast<int>(query_.items.size()) - 1;
      const Expr name = Make({Kind::kMetadata, syntax.span, table, "table_name"});
      inlined->conditions.push_back(MakeOperation("evaluates", {name}, syntax.span));
    }
    return {inlined->columns[0].value, std::move(inlined->conditions)};
  }

  static Expr Subquery(Expr test, std::vector<Expr> conditions) {
    const Span span = test->span;
    conditions.push_back(std::move(test));
    return Make(
        {.kind = Kind::kSubquery, .span = span, .args = {Combine("and", std::move(conditions), span)}});
  }

  Expr BindIn(const Syntax& in, const Scope& scope) {
    const bool negated = in.name == "not in";
    const auto finish = [&](Expr test) {
      return negated ? MakeOperation("not", {std::move(test)}, in.span) : test;
    };
    const Expr value = Bind(in.args[0], scope);
    if (in.args[1].kind == Syntax::Kind::kList) {
      std::vector<Expr> args = BindAll(in.args[1].args, scope);
      args.insert(args.begin(), value);
      return finish(MakeOperation("in list", std::move(args), in.span));
    }
    Set set = BindSet(in.args[1], scope);
    if (!set.conditions)
      return MakeOperation(negated ? "not in array" : "in array", {value, set.value}, in.span);
    return finish(Subquery(MakeOperation("=", {value, set.value}, in.span), *std::move(set.conditions)));
  }

  Expr BindOverlap(const Syntax& overlap, const Scope& scope) {
    Set a = BindSet(overlap.args[0], scope);
    Set b = BindSet(overlap.args[1], scope);
    if (!a.conditions) std::swap(a, b);
    if (!a.conditions) return MakeOperation("&&", {b.value, a.value}, overlap.span);
    if (b.conditions) a.conditions->insert(a.conditions->end(), b.conditions->begin(), b.conditions->end());
    return Subquery(MakeOperation(b.conditions ? "=" : "in array", {a.value, b.value}, overlap.span),
                    *std::move(a.conditions));
  }

  QueryRole role_;
  const Names& names_;
  Reporter& reporter_;
  FlatQuery query_;
  const Select* in_cte_ = nullptr;
  size_t tables_ = 0;
  bool failed_ = false;
  bool gave_up_ = false;
};

}  // namespace

std::optional<FlatQuery> Flatten(const Select& select, QueryRole role, Dialect dialect, const Names& names,
                                 Reporter& reporter) {
  if (!CheckSyntax(select, dialect, reporter)) return std::nullopt;
  std::optional<FlatQuery> query = Flattener(role, dialect, names, reporter).Run(select);
  if (query && dialect == Dialect::kEdition2 && !CheckEdition2Subqueries(*query, reporter))
    return std::nullopt;
  return query;
}

}  // namespace sakia::rules
