// JSON as queries read it. Unlike base/json.h, a tree borrows its text and lives in an arena, so that parsing
// a column of every row allocates nothing; and it takes all that a Postgres `json` column may hold.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/arena.h"
#include "base/value.h"

namespace sakia::rules {

struct JsonNode {
  enum class Kind : uint8_t { kNull, kFalse, kTrue, kNumber, kString, kArray, kObject };

  bool is_container() const { return kind >= Kind::kArray; }

  // The member (the last, if it repeats) or element that one step of a path names, or null.
  const JsonNode* Find(std::string_view step) const;

  std::string_view key;  // If its parent is an object.
  // A string's content or a number's digits. For a container, Workspace keeps its compact form here.
  mutable std::string_view text;
  std::span<const JsonNode> children;
  Kind kind = Kind::kNull;
};

// Keeps its buffers from one text to the next.
class JsonParser {
 public:
  // Null unless `text` is exactly one JSON value, nested at most Json::kMaxDepth deep. A lone surrogate reads
  // as U+FFFD.
  const JsonNode* Parse(std::string_view text, Arena& arena);

 private:
  bool Accept(char c);
  bool ReadValue(int depth, JsonNode& node);
  bool ReadChildren(int depth, JsonNode& node);
  bool ReadString(std::string_view& content);
  bool ReadEscape();
  bool ReadNumber(std::string_view& digits);

  std::string_view rest_;
  Arena* arena_ = nullptr;
  std::vector<JsonNode> unfinished_;  // The children of the containers that are still open.
  std::string unescaped_;
};

// An array's elements, or an object's members in JavaScript's order: each key once, with its last value, and
// keys like "17" first, ascending.
std::span<const JsonNode> OrderedChildren(const JsonNode& node, Arena& arena);

// Requests and json_each make every number a real, except an integer that a real could round.
enum class Numbers : uint8_t { kAsWritten, kReals };

// Requires a number.
Value NumberValue(const JsonNode& node, Numbers numbers);

void AppendCompactJson(std::string& out, const JsonNode& node, Numbers numbers, Arena& arena);

}  // namespace sakia::rules
