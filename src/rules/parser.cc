#include "rules/parser.h"

#include <algorithm>
#include <array>
#include <utility>

#include "rules/lexer.h"
#include "rules/values.h"

namespace sakia::rules {
namespace {

// Postgres's, between spaces.
constexpr std::string_view kReservedWords =
    " all analyse analyze and any array as asc asymmetric authorization binary both case cast check collate"
    " collation concurrently constraint create cross current_catalog current_date current_role current_schema"
    " current_time current_timestamp current_user default deferrable desc distinct do else end except false"
    " fetch for foreign freeze from full grant group having ilike in initially inner intersect into is isnull"
    " join lateral leading left like limit localtime localtimestamp natural not notnull null offset on only"
    " or order outer overlaps placing primary references returning right select session_user similar some"
    " symmetric table tablesample then to trailing true union unique user using variadic verbose when where"
    " window with ";

constexpr std::string_view kCastTypes = " text integer real numeric blob ";

bool IsAmong(std::string_view words, const std::string& word) {
  return word.find(' ') == std::string::npos && words.find(" " + word + " ") != std::string_view::npos;
}

bool IsAmong(std::string_view words, const Token& token) {
  return token.kind == Token::Kind::kWord && IsAmong(words, token.text);
}

// What to say when one of `words` is where the grammar has no place for it.
struct Refusal {
  std::string_view words;
  std::string_view advice;
};

constexpr auto kRefusals = std::to_array<Refusal>({
    {" order limit offset fetch group having window for ",
     "this clause is not supported, because rows are synced one by one; do it in the client's query"},
    {" union intersect except ", "set operations are not supported; list each SELECT under `queries`"},
    {" with ", "WITH is not supported inside the SQL; name the subquery under the `with` key"},
    {" left right full outer cross natural ", "only inner joins are supported; write JOIN ... ON"},
    {" using ", "USING is not supported; write ON a.column = b.column"},
    {" like ilike similar ", "pattern matching is not supported; use instr() or substring()"},
    {" distinct ", "IS DISTINCT FROM is not supported; use = and IS NULL"},
    {" exists any some all ", "this test is not supported; write column IN (SELECT ...)"},
    {" current_date current_time current_timestamp localtime localtimestamp ",
     "a query cannot depend on the clock; keep a column up to date in the database and test that"},
});

// Loosest first.
enum Level : uint8_t {
  kNone,
  kOr,
  kAnd,
  kNot,
  kEqual,
  kIs,
  kOrder,
  kBetween,
  kBits,
  kIn,
  kSum,
  kProduct,
  kSign,
  kAccess
};

constexpr auto kLevels = std::to_array<std::pair<std::string_view, Level>>({
    {"or", kOr},           {"and", kAnd},    {"=", kEqual},    {"!=", kEqual},  {"<>", kEqual},
    {"is", kIs},           {"isnull", kIs},  {"notnull", kIs}, {"<", kOrder},   {"<=", kOrder},
    {">", kOrder},         {">=", kOrder},   {"<<", kOrder},   {">>", kOrder},  {"&", kBits},
    {"between", kBetween}, {"|", kBits},     {"in", kIn},      {"+", kSum},     {"-", kSum},
    {"||", kSum},          {"&&", kSum},     {"*", kProduct},  {"/", kProduct}, {"%", kProduct},
    {"->", kAccess},       {"->>", kAccess}, {"::", kAccess},
});

// Unwinds the parser to ParseSelect, once the error is reported.
struct Abandoned {};

class Parser {
 public:
  Parser(std::vector<Token> tokens, Dialect dialect, Reporter& reporter)
      : tokens_(std::move(tokens)), dialect_(dialect), reporter_(reporter) {}

  std::unique_ptr<Select> Statement() {
    std::unique_ptr<Select> select = ReadSelect();
    if (Peek().kind != Token::Kind::kEnd) Unexpected("the end of the query");
    return select;
  }

 private:
  const Token& Peek(size_t ahead = 0) const { return tokens_[std::min(at_ + ahead, tokens_.size() - 1)]; }

  bool At(std::string_view text, size_t ahead = 0) const {
    const Token& token = Peek(ahead);
    return (token.kind == Token::Kind::kWord || token.kind == Token::Kind::kSymbol) && token.text == text;
  }

  bool AtName() const {
    return Peek().kind == Token::Kind::kQuotedName ||
           (Peek().kind == Token::Kind::kWord && !IsAmong(kReservedWords, Peek()));
  }

  bool Accept(std::string_view text) {
    const bool found = At(text);
    if (found) ++at_;
    return found;
  }

  void Expect(std::string_view text) {
    if (!Accept(text)) Unexpected(fmt::format("`{}`", text));
  }

  // From `start` through the last token read.
  Span Since(Span start) const { return {start.sql, start.begin, tokens_[at_ - 1].span.end}; }

  [[noreturn]] void Fail(Span span, std::string_view message) {
    reporter_.Error(span, message);
    throw Abandoned();
  }

  [[noreturn]] void Unexpected(std::string_view expected, bool name_fits = false) {
    const Token& token = Peek(At("not") && At("like", 1) ? 1 : 0);
    const std::string quoting =
        name_fits && IsAmong(kReservedWords, token)
            ? fmt::format(" (as a name, this reserved word needs quotes: \"{}\")", token.text)
            : "";
    for (const Refusal& refusal : kRefusals) {
      if (IsAmong(refusal.words, token)) Fail(token.span, fmt::format("{}{}", refusal.advice, quoting));
    }
    Fail(token.span, fmt::format("expected {}{}", expected, quoting));
  }

  std::string ReadName(std::string_view what) {
    if (!AtName()) Unexpected(what, /*name_fits=*/true);
    const Token& name = tokens_[at_++];
    if (dialect_ != Dialect::kEdition3 && name.kind == Token::Kind::kWord && !At("(") &&
        name.text != reporter_.Text(name.span)) {
      reporter_.Warn(name.span, "without quotes, this name is read in lower case; quote it, or write it so");
    }
    return name.text;
  }

  std::string ReadAlias() { return Accept("as") || AtName() ? ReadName("an alias") : ""; }

  void Descend() {
    if (++nesting_ > kMaxNesting) {
      Fail(Peek().span, fmt::format("the query is nested more than {} deep; simplify it", kMaxNesting));
    }
  }

  std::unique_ptr<Select> ReadSelect() {
    Descend();
    auto select = std::make_unique<Select>();
    const Span start = Peek().span;
    if (!Accept("select")) Unexpected("SELECT, the only statement that a sync config can hold");
    select->distinct = !Accept("all") && Accept("distinct");
    if (Peek().kind != Token::Kind::kEnd && !At("from") && !At("where")) {
      do {
        select->columns.push_back(ReadColumn());
      } while (Accept(","));
    }
    if (Accept("from")) ReadFrom(*select);
    if (Accept("where")) select->conditions.push_back(ReadExpression());
    select->span = Since(start);
    --nesting_;
    return select;
  }

  SelectColumn ReadColumn() {
    const Span start = Peek().span;
    std::string qualifier;
    if (At(".", 1) && At("*", 2)) {
      qualifier = ReadName("a table");
      ++at_;
    }
    if (Accept("*")) return {{.kind = Syntax::Kind::kStar, .span = Since(start), .qualifier = qualifier}};
    Syntax value = ReadExpression();
    return {std::move(value), ReadAlias()};
  }

  void ReadFrom(Select& select) {
    do {
      select.from.push_back(ReadFromItem());
      while (Accept("inner") || At("join")) {
        Expect("join");
        select.from.push_back(ReadFromItem());
        if (Accept("on")) select.conditions.push_back(ReadExpression());
      }
    } while (Accept(","));
  }

  FromItem ReadFromItem() {
    FromItem item;
    const Span start = Peek().span;
    if (Accept("(")) {
      item.select = ReadSelect();
      Expect(")");
    } else if (AtName() && At("(", 1)) {
      item.call = ReadNamed();
      item.name = item.call->name;
    } else {
      item.name = ReadName("a table");
      if (Accept(".")) item.schema = std::exchange(item.name, ReadName("a table"));
    }
    item.alias = ReadAlias();
    item.alias_is_quoted = tokens_[at_ - 1].kind == Token::Kind::kQuotedName;
    if (!item.alias.empty() && Accept("(")) {
      do {
        item.column_aliases.push_back(ReadName("a column name"));
      } while (Accept(","));
      Expect(")");
    }
    item.span = Since(start);
    return item;
  }

  void SetHeight(Syntax& node, int above) {
    node.height = std::max(node.height, above + 1);
    tallest_ = std::max(tallest_, node.height);
    if (node.height > kMaxExpressionHeight) {
      Fail(node.span,
           fmt::format("more than {} operators are applied one to another; simplify the expression",
                       kMaxExpressionHeight));
    }
  }

  void AddArgument(Syntax& node, Syntax argument) {
    node.span = Since(node.span);
    SetHeight(node, argument.height);
    node.args.push_back(std::move(argument));
  }

  // `start` may be before `operand`, for a prefix.
  Syntax Apply(std::string name, Syntax operand, Span start) {
    Syntax node{.kind = Syntax::Kind::kOperator, .span = start, .name = std::move(name)};
    AddArgument(node, std::move(operand));
    return node;
  }

  Level NextLevel() const {
    const size_t ahead = At("not") && (At("in", 1) || At("between", 1)) ? 1 : 0;
    const auto* found =
        std::ranges::find_if(kLevels, [&](const auto& entry) { return At(entry.first, ahead); });
    return found == kLevels.end() ? kNone : found->second;
  }

  // Takes the operators that bind tighter than `floor`.
  Syntax ReadExpression(Level floor = kNone) {
    Descend();
    Syntax left = ReadOperand();
    for (Level level = NextLevel(); level > floor; level = NextLevel())
      left = ReadOperator(std::move(left), level);
    --nesting_;
    return left;
  }

  Syntax ReadOperator(Syntax left, Level level) {
    const Span start = left.span;
    bool negated = Accept("not");
    std::string name = tokens_[at_++].text;
    if (name == "!=" || name == "<>") {
      negated = dialect_ == Dialect::kEdition3;  // There alone, it holds if a side is NULL.
      name = negated ? "=" : "!=";
    } else if (name == "in" && std::exchange(negated, false)) {
      name = "not in";
    } else if (name == "::") {
      return Apply(ReadCastType(), std::move(left), start);
    } else if (level == kIs) {
      negated = name == "notnull" || (name == "is" && Accept("not"));
      if (name == "is" && !At("null") && !At("true") && !At("false")) Unexpected("NULL, TRUE or FALSE");
      name = name == "is" ? "is " + tokens_[at_++].text : "is null";
    }

    // A run of ANDs or ORs is one node, however long.
    const bool extends = level <= kAnd && left.IsOperator(name);
    Syntax node = extends ? std::move(left) : Apply(name, std::move(left), start);
    if (level == kAccess) {
      AddArgument(node, ReadPath());
    } else if (level != kIs) {
      AddArgument(node, ReadExpression(level));
    }
    if (level == kBetween) {
      Expect("and");
      AddArgument(node, ReadExpression(level));
    }
    return negated ? Apply("not", std::move(node), start) : std::move(node);
  }

  Syntax ReadPath() {
    const Span start = Peek().span;
    if (Peek().kind == Token::Kind::kText || Peek().kind == Token::Kind::kNumber || At("-")) {
      Syntax path = ReadOperand();
      if (path.kind == Syntax::Kind::kText || path.constant.type() == ValueType::kInteger) return path;
    }
    Fail(start, "-> and ->> take a text or integer literal; for a computed path use json_extract()");
  }

  bool AtCastType() const { return AtName() && IsAmong(kCastTypes, Peek().text); }

  std::string ReadCastType() {
    if (!AtCastType()) {
      Fail(Peek().span,
           "a cast is to text, integer, real, numeric or blob; most other Postgres types are text here");
    }
    std::string name = "cast as " + tokens_[at_++].text;
    if (Accept("(")) {  // A precision, which SQLite ignores too.
      while (Peek().kind == Token::Kind::kNumber || At(",")) ++at_;
      Expect(")");
    }
    return name;
  }

  Syntax ReadOperand() {
    const Span start = Peek().span;
    const bool negative = Accept("-");
    if (Peek().kind == Token::Kind::kNumber) {
      const Value number = ParseNumber((negative ? "-" : "") + tokens_[at_++].text);
      return {.span = Since(start), .constant = number};
    }
    if (negative) Fail(start, "a minus sign can only stand before a number; write 0 - value");
    if (Peek().kind == Token::Kind::kText) return {Syntax::Kind::kText, start, tokens_[at_++].text};
    if (Accept("null")) return {.span = start};
    if (At("true") || At("false")) return {.span = start, .constant = Boolean(tokens_[at_++].text == "true")};
    if (Accept("not")) return Apply("not", ReadExpression(kNot), start);
    if (Accept("+")) return Apply("unary +", ReadExpression(kSign), start);
    if (Accept("case")) return ReadCase(start);
    if (Accept("(")) return ReadParenthesized(start);
    if (Accept("cast")) {
      Expect("(");
      Syntax value = ReadExpression();
      Expect("as");
      std::string name = ReadCastType();
      Expect(")");
      return Apply(std::move(name), std::move(value), start);
    }
    if ((At("array") && At("[", 1)) || (At("row") && At("(", 1))) {
      Syntax list{Syntax::Kind::kList, start};
      at_ += 2;
      ReadArguments(list, tokens_[at_ - 1].text == "[" ? "]" : ")");
      return list;
    }
    if (AtCastType() && Peek(1).kind == Token::Kind::kText) {
      std::string name = ReadCastType();
      return Apply(std::move(name), ReadOperand(), start);
    }
    if (At("exists") && At("(", 1)) Unexpected("a value");
    return ReadNamed();
  }

  Syntax ReadParenthesized(Span start) {
    Syntax inner{Syntax::Kind::kSubquery, start};
    if (At("select")) {
      const int outer = std::exchange(tallest_, 0);
      inner.select = ReadSelect();
      SetHeight(inner, tallest_);
      tallest_ = std::max(tallest_, outer);
    } else {
      inner = ReadExpression();
      if (At(",")) Fail(Since(start), "a list in parentheses is not supported; write IN ARRAY[a, b]");
    }
    Expect(")");
    inner.span = Since(start);
    return inner;
  }

  // A column or a call.
  Syntax ReadNamed() {
    Syntax node{Syntax::Kind::kColumn, Peek().span};
    node.name = ReadName("a value");
    // Of schema.table.column, the table alone finds the FROM item.
    for (int dots = 0; dots < 2 && Accept("."); ++dots)
      node.qualifier = std::exchange(node.name, ReadName("a column"));
    node.span = Since(node.span);
    if (!Accept("(")) return node;
    node.kind = Syntax::Kind::kCall;
    if (At("*") || At("distinct"))
      Fail(node.span, "aggregates are not supported; do this in the client's query");
    ReadArguments(node, ")");
    return node;
  }

  void ReadArguments(Syntax& node, std::string_view close) {
    if (!At(close)) {
      do {
        AddArgument(node, ReadExpression());
      } while (Accept(","));
    }
    if (node.name == "substring" && node.args.size() == 1 && (At("from") || At("for"))) {
      AddArgument(
          node, Accept("from") ? ReadExpression() : Syntax{.span = node.span, .constant = Value::Integer(1)});
      if (Accept("for")) AddArgument(node, ReadExpression());
    }
    Expect(close);
    node.span = Since(node.span);
  }

  Syntax ReadCase(Span start) {
    Syntax node{At("when") ? Syntax::Kind::kCase : Syntax::Kind::kSimpleCase, start};
    if (node.kind == Syntax::Kind::kSimpleCase) AddArgument(node, ReadExpression());
    do {
      Expect("when");
      AddArgument(node, ReadExpression());
      Expect("then");
      AddArgument(node, ReadExpression());
    } while (At("when"));
    AddArgument(node, Accept("else") ? ReadExpression() : Syntax{.span = start});
    Expect("end");
    node.span = Since(start);
    return node;
  }

  std::vector<Token> tokens_;
  Dialect dialect_;
  Reporter& reporter_;
  size_t at_ = 0;
  int nesting_ = 0;
  int tallest_ = 0;  // The greatest height in the subquery being read.
};

}  // namespace

std::unique_ptr<Select> ParseSelect(Span sql, Dialect dialect, Reporter& reporter) {
  std::optional<std::vector<Token>> tokens = Tokenize(sql, dialect, reporter);
  if (!tokens) return nullptr;
  try {
    return Parser(*std::move(tokens), dialect, reporter).Statement();
  } catch (const Abandoned&) {
    return nullptr;
  }
}

}  // namespace sakia::rules
