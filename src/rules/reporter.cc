#include "rules/reporter.h"

#include <unicode/utf8.h>

#include <algorithm>
#include <charconv>
#include <functional>

namespace sakia::rules {
namespace {

constexpr size_t kMostListed = 1'000;  // Of errors, and of warnings.
constexpr std::string_view kBlanks = " \t\r\n";

bool IsBlank(char c) { return kBlanks.find(c) != std::string_view::npos; }
bool IsContinuation(char c) { return (c & 0xc0) == 0x80; }

// The next piece of a scalar as written: its length there, and how many non-blank bytes it stands for.
struct Piece {
  size_t written;
  size_t visible;
};

Piece NextPiece(std::string_view rest, char style) {
  if (style == '\'' && rest.starts_with("''")) return {2, 1};
  if (style != '"' || rest[0] != '\\' || rest.size() < 2) return {1, IsBlank(rest[0]) ? 0U : 1U};

  const char letter = rest[1];
  if (IsBlank(letter) || letter == 'n' || letter == 't' || letter == 'r') return {2, 0};
  if (letter == 'N' || letter == '_') return {2, 2};
  if (letter == 'L' || letter == 'P') return {2, 3};
  const size_t form = std::string_view("xuU").find(letter);
  if (form == std::string_view::npos) return {2, 1};
  const std::string_view digits = rest.substr(2, size_t{2} << form);
  uint32_t code = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), code, 16);
  const bool blank = code < 0x80 && IsBlank(static_cast<char>(code));
  return {2 + digits.size(), blank ? 0U : static_cast<size_t>(U8_LENGTH(code))};
}

// Folding and indentation only ever change blanks. So byte `offset` of a scalar's content is found in the
// file by counting the other bytes.
TextPosition Locate(std::string_view file, const Yaml& scalar, size_t offset) {
  const std::string_view written = file.substr(std::min(scalar.offset, file.size()));
  const std::string_view content = scalar.text;
  if (written.empty() || content.find_first_not_of(kBlanks) == std::string_view::npos) return scalar.position;
  const bool at_end = content.find_first_not_of(kBlanks, offset) == std::string_view::npos;

  size_t at = 0;
  while (written[at] == '&' || written[at] == '!') {  // An anchor or a tag.
    at = written.find_first_not_of(kBlanks, written.find_first_of(kBlanks, at));
    if (at == std::string_view::npos) return scalar.position;
  }
  const char style = written[at];
  if (style == '"' || style == '\'') ++at;
  if (style == '|' || style == '>') at = std::min(written.find('\n', at), written.size());
  auto remaining =
      static_cast<size_t>(std::ranges::count_if(content.substr(0, offset), std::not_fn(IsBlank)));
  while (at < written.size()) {
    const Piece piece = NextPiece(written.substr(at), style);
    if (remaining == 0 && (at_end || piece.visible > 0)) break;
    remaining -= std::min(remaining, piece.visible);
    at += piece.written;
  }

  TextPosition position = scalar.position;
  for (const char c : written.substr(0, at)) {
    if (c == '\n') {
      position = {position.line + 1, 1};
    } else if (!IsContinuation(c)) {
      ++position.column;
    }
  }
  return position;
}

// The start of `text`, on one line.
std::string Excerpt(std::string_view text) {
  constexpr size_t kLongest = 60;
  std::string excerpt;
  for (const char c : text) {
    if (excerpt.size() >= kLongest && !IsContinuation(c)) return excerpt + "...";
    if (!IsBlank(c)) {
      excerpt += c;
    } else if (!excerpt.empty() && excerpt.back() != ' ') {
      excerpt += ' ';
    }
  }
  if (excerpt.ends_with(' ')) excerpt.pop_back();
  return excerpt;
}

}  // namespace

Span Reporter::AddSql(const Yaml& scalar, std::string owner) {
  sql_.push_back({&scalar, std::move(owner)});
  return {static_cast<uint32_t>(sql_.size() - 1), 0, static_cast<uint32_t>(scalar.text.size())};
}

std::string_view Reporter::Text(Span span) const {
  return std::string_view(sql_[span.sql].scalar->text).substr(span.begin, span.end - span.begin);
}

bool Reporter::CrossesLines(Span span) const {
  const Yaml& scalar = *sql_[span.sql].scalar;
  return Locate(file_, scalar, span.begin).line != Locate(file_, scalar, span.end).line;
}

void Reporter::Error(TextPosition position, std::string message) { Add(true, position, std::move(message)); }
void Reporter::Warn(TextPosition position, std::string message) { Add(false, position, std::move(message)); }
void Reporter::Error(Span span, std::string_view message) { Add(true, span, message); }
void Reporter::Warn(Span span, std::string_view message) { Add(false, span, message); }

bool Reporter::Spend(size_t size, Span span) {
  const bool was_within = spent_ <= kMaxConfigSize;
  spent_ += size;
  if (spent_ <= kMaxConfigSize) return true;
  if (was_within) {
    Error(span, fmt::format("with CTEs inlined and ORs multiplied out, the config has more than {} terms by "
                            "here; use fewer or smaller queries",
                            kMaxConfigSize));
  } else {
    ++errors_;
  }
  return false;
}

std::vector<Diagnostic> Reporter::diagnostics() const {
  std::vector<Diagnostic> all;
  all.reserve(problems_.size());
  for (const auto& [line, column, fatal, message] : problems_)
    all.push_back({fatal, {line, column}, message});
  return all;
}

bool Reporter::Full(bool fatal) const { return (fatal ? errors_ : warnings_) >= kMostListed; }

void Reporter::Add(bool fatal, TextPosition position, std::string message) {
  if (!Full(fatal)) problems_.emplace(position.line, position.column, fatal, std::move(message));
  ++(fatal ? errors_ : warnings_);
}

void Reporter::Add(bool fatal, Span span, std::string_view message) {
  if (Full(fatal)) {
    ++(fatal ? errors_ : warnings_);
    return;
  }
  const Sql& sql = sql_[span.sql];
  const std::string excerpt = Excerpt(Text(span));
  Add(fatal, Locate(file_, *sql.scalar, span.begin),
      fmt::format("{}, at {}: {}", sql.owner, excerpt.empty() ? "the end" : "`" + excerpt + "`", message));
}

}  // namespace sakia::rules
