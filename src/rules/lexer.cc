#include "rules/lexer.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "rules/unicode.h"

namespace sakia::rules {
namespace {

// Longest first.
constexpr auto kSymbols = std::to_array<std::string_view>(
    {"->>", "->", "::", "||", "&&", "<<", ">>", "<=", ">=", "<>", "!=", "=", "<", ">",
     "+",   "-",  "*",  "/",  "%",  "&",  "|",  "(",  ")",  "[",  "]",  ",", ".", ";"});

bool IsDigit(char c) { return c >= '0' && c <= '9'; }
bool StartsWord(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || (c & 0x80) != 0;
}
bool ContinuesWord(char c) { return StartsWord(c) || IsDigit(c) || c == '$'; }

class Lexer {
 public:
  Lexer(Span sql, Dialect dialect, Reporter& reporter)
      : sql_(sql.sql), text_(reporter.Text(sql)), dialect_(dialect), reporter_(reporter) {}

  std::optional<std::vector<Token>> Run() {
    std::vector<Token> tokens;
    while (true) {
      if (!SkipBlanks()) return std::nullopt;
      if (at_ == text_.size()) break;
      if (Peek() == ';') {
        const size_t end = at_;
        if (!SkipLaterStatements()) return std::nullopt;
        at_ = end;
        break;
      }
      start_ = at_;
      Token& token = tokens.emplace_back();
      if (!Read(token)) return std::nullopt;
      token.span = SpanFrom(start_);
    }
    tokens.push_back({Token::Kind::kEnd, "", SpanFrom(at_)});
    return tokens;
  }

 private:
  char Peek(size_t ahead = 0) const { return at_ + ahead < text_.size() ? text_[at_ + ahead] : '\0'; }
  bool At(std::string_view prefix) const { return text_.substr(at_).starts_with(prefix); }
  Span SpanFrom(size_t start) const {
    return {sql_, static_cast<uint32_t>(start), static_cast<uint32_t>(at_)};
  }

  void SkipWhile(bool (*wanted)(char)) {
    while (wanted(Peek())) ++at_;
  }

  bool Fail(std::string_view message) {
    reporter_.Error(SpanFrom(start_), message);
    return false;
  }

  bool SkipBlanks() {
    while (true) {
      at_ = std::min(text_.find_first_not_of(" \t\r\n\f\v", at_), text_.size());
      if (At("--")) {
        SkipLineComment();
      } else if (!At("/*")) {
        return true;
      } else if (!SkipComment()) {
        return false;
      }
    }
  }

  // A last comment that takes in the following lines may have taken the WHERE, and so sync every row.
  void SkipLineComment() {
    start_ = at_;
    at_ = std::min(text_.find('\n', at_), text_.size());
    if (text_.find_first_not_of('\n', at_) != std::string_view::npos) return;
    if (!reporter_.CrossesLines(SpanFrom(start_))) return;
    reporter_.Warn(SpanFrom(start_),
                   "YAML joins the next lines to this one, so they are part of the comment; write the query "
                   "after `|`, or use /* */");
  }

  bool SkipComment() {
    start_ = at_;
    int depth = 0;
    do {
      if (at_ == text_.size()) return Fail("this comment never ends; close it with */");
      const int change = static_cast<int>(At("/*")) - static_cast<int>(At("*/"));
      depth += change;
      at_ += change == 0 ? 1 : 2;
    } while (depth > 0);
    return true;
  }

  bool SkipLaterStatements() {
    while (Peek() == ';') {
      ++at_;
      if (!SkipBlanks()) return false;
    }
    start_ = std::exchange(at_, text_.size());
    if (start_ == at_) return true;
    if (dialect_ != Dialect::kEdition3) return Fail("a query is one statement; list this one on its own");
    reporter_.Warn(SpanFrom(start_), "only the first statement is used; list each query under `queries`");
    return true;
  }

  bool Read(Token& token) {
    const char c = Peek();
    const bool escaped = (c == 'e' || c == 'E') && Peek(1) == '\'';
    if (escaped) ++at_;
    if (escaped || c == '\'' || c == '"') return ReadQuoted(escaped, token);
    if (IsDigit(c) || (c == '.' && IsDigit(Peek(1)))) return ReadNumber(token);
    if (StartsWord(c)) {
      SkipWhile(ContinuesWord);
      token = {Token::Kind::kWord, FoldCase(text_.substr(start_, at_ - start_))};
      if (token.text != "x" || Peek() != '\'') return true;
      return Fail("blob literals are not supported; compare hex(column) with text");
    }
    for (const std::string_view symbol : kSymbols) {
      if (!At(symbol)) continue;
      at_ += symbol.size();
      token = {Token::Kind::kSymbol, std::string(symbol)};
      return true;
    }
    ++at_;
    if (c != '$' && c != '?')
      return Fail("this is not an operator or name that sync queries have; remove it");
    SkipWhile(ContinuesWord);
    return Fail(
        "placeholders are not supported; use auth.parameter('name') or subscription.parameter('name')");
  }

  bool ReadNumber(Token& token) {
    SkipWhile(IsDigit);
    if (Peek() == '.') {
      ++at_;
      SkipWhile(IsDigit);
    }
    token = {Token::Kind::kNumber, std::string(text_.substr(start_, at_ - start_))};
    if (!StartsWord(Peek())) return true;
    SkipWhile(ContinuesWord);
    return Fail("a number is digits with an optional point; write it out, without an exponent or letters");
  }

  bool ReadQuoted(bool escaped, Token& token) {
    const char quote = text_[at_++];
    token.kind = quote == '"' ? Token::Kind::kQuotedName : Token::Kind::kText;
    while (at_ < text_.size()) {
      const char c = text_[at_++];
      if (c == quote && Peek() != quote) {
        if (!IsUtf8(token.text)) return Fail("this is not valid UTF-8; correct its escapes");
        return quote != '"' || !token.text.empty() ||
               Fail("a name cannot be empty; text takes single quotes");
      }
      if (c == quote) ++at_;
      if (escaped && c == '\\' && at_ < text_.size()) {
        ReadEscape(token.text);
      } else {
        token.text += c;
      }
    }
    return Fail(fmt::format("this quote never ends; close it with {}", quote));
  }

  // At most `most` digits, if there are any.
  std::optional<uint32_t> ReadDigits(size_t most, int base) {
    const std::string_view digits = text_.substr(at_, most);
    uint32_t number = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number, base);
    if (error != std::errc()) return std::nullopt;
    at_ += end - digits.data();
    return number;
  }

  // What follows a backslash in E'...'.
  void ReadEscape(std::string& out) {
    if (const auto byte = ReadDigits(3, 8)) {
      out += static_cast<char>(*byte);
      return;
    }
    const char letter = text_[at_++];
    const size_t form = std::string_view("xuU").find(letter);
    auto code = form == std::string_view::npos ? std::nullopt : ReadDigits(size_t{2} << form, 16);
    if (!code) {
      const size_t control = std::string_view("bfnrt").find(letter);
      out += control == std::string_view::npos ? letter : "\b\f\n\r\t"[control];
    } else if (letter == 'x') {
      out += static_cast<char>(*code);
    } else {
      if (IsHighSurrogate(*code) && At("\\u")) {
        at_ += 2;
        code = JoinSurrogates(*code, ReadDigits(4, 16).value_or(0));
      }
      AppendCodePoint(out, *code);
    }
  }

  uint32_t sql_;
  std::string_view text_;
  Dialect dialect_;
  Reporter& reporter_;
  size_t at_ = 0;
  size_t start_ = 0;  // Of the token or comment being read.
};

}  // namespace

std::optional<std::vector<Token>> Tokenize(Span sql, Dialect dialect, Reporter& reporter) {
  if (sql.end > kMaxQueryBytes) {
    reporter.Error(sql, fmt::format("the query is longer than {} bytes; split it", kMaxQueryBytes));
    return std::nullopt;
  }
  return Lexer(sql, dialect, reporter).Run();
}

std::string FoldCase(std::string_view name) {
  std::string folded(name);
  for (char& c : folded) c = LowerAscii(c);
  return folded;
}

}  // namespace sakia::rules
