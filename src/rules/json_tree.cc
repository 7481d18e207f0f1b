#include "rules/json_tree.h"

#include <algorithm>
#include <charconv>
#include <optional>

#include "base/json.h"
#include "base/json_writer.h"
#include "rules/unicode.h"
#include "rules/values.h"

namespace sakia::rules {
namespace {

using Kind = JsonNode::Kind;

bool Skip(std::string_view& text, std::string_view prefix) {
  const bool found = text.starts_with(prefix);
  if (found) text.remove_prefix(prefix.size());
  return found;
}

template <typename Test>
std::string_view TakeWhile(std::string_view& text, Test test) {
  const std::string_view taken(text.begin(), std::ranges::find_if_not(text, test));
  text.remove_prefix(taken.size());
  return taken;
}

void SkipBlanks(std::string_view& text) {
  TakeWhile(text, [](char c) { return c == ' ' || c == '\n' || c == '\t' || c == '\r'; });
}

std::optional<uint32_t> ParseWhole(std::string_view digits, int base) {
  uint32_t number = 0;
  const std::from_chars_result read =
      std::from_chars(digits.data(), digits.data() + digits.size(), number, base);
  return read.ec == std::errc() && read.ptr == digits.data() + digits.size() ? std::optional(number)
                                                                             : std::nullopt;
}

std::optional<uint32_t> AsIndex(std::string_view key) {
  return key.size() > 1 && key[0] == '0' ? std::nullopt : ParseWhole(key, 10);
}

// The code unit of the \uXXXX that starts `text`.
std::optional<uint32_t> EscapedUnit(std::string_view text) {
  return text.size() >= 6 && text.starts_with("\\u") ? ParseWhole(text.substr(2, 4), 16) : std::nullopt;
}

}  // namespace

const JsonNode* JsonNode::Find(std::string_view step) const {
  if (kind == Kind::kArray) {
    const std::optional<uint32_t> index = AsIndex(step);
    return index && *index < children.size() ? &children[*index] : nullptr;
  }
  const auto found = std::ranges::find(children.rbegin(), children.rend(), step, &JsonNode::key);
  return found == children.rend() ? nullptr : &*found;
}

const JsonNode* JsonParser::Parse(std::string_view text, Arena& arena) {
  rest_ = text;
  arena_ = &arena;
  JsonNode& root = arena.Array<JsonNode>(1)[0];
  const bool valid = ReadValue(0, root);
  SkipBlanks(rest_);

  constexpr size_t kMostKept = 4096;
  unfinished_.clear();
  if (unfinished_.capacity() > kMostKept) unfinished_.shrink_to_fit();
  return valid && rest_.empty() ? &root : nullptr;
}

bool JsonParser::Accept(char c) {
  SkipBlanks(rest_);
  return Skip(rest_, {&c, 1});
}

bool JsonParser::ReadValue(int depth, JsonNode& node) {
  const auto is = [&](Kind kind, std::string_view opening) {
    node.kind = kind;
    return Skip(rest_, opening);
  };
  SkipBlanks(rest_);
  if (is(Kind::kString, "\"")) return ReadString(node.text);
  if (is(Kind::kArray, "[") || is(Kind::kObject, "{"))
    return depth < Json::kMaxDepth && ReadChildren(depth, node);
  if (is(Kind::kNull, "null") || is(Kind::kTrue, "true") || is(Kind::kFalse, "false")) return true;
  node.kind = Kind::kNumber;
  return ReadNumber(node.text);
}

bool JsonParser::ReadChildren(int depth, JsonNode& node) {
  const bool object = node.kind == Kind::kObject;
  const char close = object ? '}' : ']';
  if (Accept(close)) return true;
  const size_t first = unfinished_.size();
  do {
    JsonNode child;
    if (object && !(Accept('"') && ReadString(child.key) && Accept(':'))) return false;
    if (!ReadValue(depth + 1, child)) return false;
    unfinished_.push_back(child);
  } while (Accept(','));

  const std::span<JsonNode> children = arena_->Array<JsonNode>(unfinished_.size() - first);
  std::ranges::copy(std::span(unfinished_).subspan(first), children.begin());
  unfinished_.resize(first);
  node.children = children;
  return Accept(close);
}

// After the opening quote.
bool JsonParser::ReadString(std::string_view& content) {
  const auto plain = [](char c) { return c != '"' && c != '\\' && static_cast<uint8_t>(c) >= 0x20; };
  content = TakeWhile(rest_, plain);
  if (rest_.starts_with('\\')) {
    unescaped_ = content;
    while (rest_.starts_with('\\')) {
      if (!ReadEscape()) return false;
      unescaped_ += TakeWhile(rest_, plain);
    }
    content = arena_->Copy(unescaped_);
  }
  return Skip(rest_, "\"");
}

bool JsonParser::ReadEscape() {
  if (std::optional<uint32_t> code = EscapedUnit(rest_)) {
    rest_.remove_prefix(6);
    if (const uint32_t low = EscapedUnit(rest_).value_or(0); IsHighSurrogate(*code) && IsLowSurrogate(low)) {
      rest_.remove_prefix(6);
      code = JoinSurrogates(*code, low);
    }
    AppendCodePoint(unescaped_, *code);
    return true;
  }
  const size_t which =
      rest_.size() < 2 ? std::string_view::npos : std::string_view("\"\\/bfnrt").find(rest_[1]);
  if (which == std::string_view::npos) return false;
  unescaped_ += "\"\\/\b\f\n\r\t"[which];
  rest_.remove_prefix(2);
  return true;
}

bool JsonParser::ReadNumber(std::string_view& digits) {
  const auto skip_digits = [&] {
    return !TakeWhile(rest_, [](char c) { return c >= '0' && c <= '9'; }).empty();
  };
  const std::string_view start = rest_;
  Skip(rest_, "-");
  if (!Skip(rest_, "0") && !skip_digits()) return false;
  if (Skip(rest_, ".") && !skip_digits()) return false;
  if (Skip(rest_, "e") || Skip(rest_, "E")) {
    if (!Skip(rest_, "+")) Skip(rest_, "-");
    if (!skip_digits()) return false;
  }
  digits = start.substr(0, start.size() - rest_.size());
  return true;
}

std::span<const JsonNode> OrderedChildren(const JsonNode& node, Arena& arena) {
  if (node.kind != Kind::kObject || node.children.size() < 2) return node.children;

  struct Member {
    uint64_t place;
    const JsonNode* node;
  };
  const std::span<Member> members = arena.Array<Member>(node.children.size());
  for (size_t i = 0; i < members.size(); ++i) {
    const std::optional<uint32_t> index = AsIndex(node.children[i].key);
    members[i] = {index ? *index : (uint64_t{1} << 32) + i, &node.children[i]};
  }
  std::ranges::sort(members, {},
                    [](const Member& member) { return std::pair(member.node->key, member.node); });
  size_t count = 0;
  for (const Member& member : members) {
    if (count > 0 && members[count - 1].node->key == member.node->key) {
      members[count - 1].node = member.node;
    } else {
      members[count++] = member;
    }
  }
  std::ranges::sort(members.first(count), {}, &Member::place);

  const std::span<JsonNode> ordered = arena.Array<JsonNode>(count);
  for (size_t i = 0; i < count; ++i) ordered[i] = *members[i].node;
  return ordered;
}

Value NumberValue(const JsonNode& node, Numbers numbers) {
  constexpr int64_t kExact = int64_t{1} << 53;
  const Value number = ParseNumber(node.text);
  const bool widen = numbers == Numbers::kReals && number.type() == ValueType::kInteger &&
                     number.integer() >= -kExact && number.integer() <= kExact;
  return widen ? Value::Real(static_cast<double>(number.integer())) : number;
}

void AppendCompactJson(std::string& out, const JsonNode& node, Numbers numbers, Arena& arena) {
  switch (node.kind) {
    case Kind::kNull:
      out += "null";
      return;
    case Kind::kFalse:
      out += "false";
      return;
    case Kind::kTrue:
      out += "true";
      return;
    case Kind::kString:
      AppendJsonString(out, node.text);
      return;
    case Kind::kNumber: {
      const Value number = NumberValue(node, numbers);
      // An integer too long for 64 bits keeps its digits.
      const bool whole = node.text.find_first_of(".eE") == std::string_view::npos;
      if (number.type() == ValueType::kInteger || (whole && std::abs(number.real()) > 1e18)) {
        out += node.text;
      } else {
        AppendJsonReal(out, number.real());
      }
      return;
    }
    case Kind::kArray:
    case Kind::kObject:
      break;
  }
  const bool object = node.kind == Kind::kObject;
  out += object ? '{' : '[';
  const std::span<const JsonNode> children = OrderedChildren(node, arena);
  for (const JsonNode& child : children) {
    if (&child != children.data()) out += ',';
    if (object) {
      AppendJsonString(out, child.key);
      out += ':';
    }
    AppendCompactJson(out, child, numbers, arena);
  }
  out += object ? '}' : ']';
}

}  // namespace sakia::rules
