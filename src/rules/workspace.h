// What functions work in while one row or request is evaluated: its memory, its parsed JSON and its error.
#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "base/arena.h"
#include "base/value.h"
#include "rules/json_tree.h"

namespace sakia::rules {

// One row of json_each.
struct Element {
  Value key;
  Value value;
};

// What it returns, and any text that it was given, must last until Reset().
class Workspace {
 public:
  explicit Workspace(bool fixed_json_extract) : fixed_json_extract_(fixed_json_extract) {}

  void Reset() {
    if (arena_.used() == 0) return;
    arena_.Reset();
    parsed_count_ = 0;
  }

  bool fixed_json_extract() const { return fixed_json_extract_; }
  Arena& arena() { return arena_; }

  // Records the first error, and returns NULL so that evaluation can run on to its end. `why` is a literal:
  // it reaches logs and clients, so it never quotes a value.
  Value Fail(const char* why) {
    if (error_ == nullptr) error_ = why;
    return {};
  }
  bool failed() const { return error_ != nullptr; }
  const char* TakeError() { return std::exchange(error_, nullptr); }

  // The text that `write` appends to the string it is given. It must not call this again.
  template <typename Write>
  Value BuildText(Write write) {
    buffer_.clear();
    write(buffer_);
    return Value::Text(arena_.Copy(buffer_));
  }

  // The cast to text. Requires a value other than NULL.
  std::string_view ToText(Value value);

  // Null if `text` is malformed. Text that was parsed or written here lately is not parsed again.
  const JsonNode* TryParseJson(std::string_view text);
  // The same for a value other than NULL, but malformed JSON is an error.
  const JsonNode* ParseJson(Value value);

  // `node` as from `->`, and as from `->>`.
  Value ToJson(const JsonNode& node, Numbers numbers = Numbers::kAsWritten);
  Value ToValue(const JsonNode& node, Numbers numbers = Numbers::kAsWritten);

  // The rows of json_each(`json`).
  std::span<Element> Elements(Value json);

  // A measure of the work done on arrays, for a caller that bounds it.
  size_t TakeElementCount() { return std::exchange(element_count_, 0); }
  void CountElements(size_t count) { element_count_ += count; }

 private:
  struct Parsed {
    std::string_view text;
    const JsonNode* root = nullptr;
  };

  // The entry for `text`, which is added if it is new.
  Parsed& Recall(std::string_view text);

  bool fixed_json_extract_;
  const char* error_ = nullptr;
  Arena arena_;
  std::string buffer_;
  JsonParser parser_;
  std::array<Parsed, 32> parsed_;  // The most recently used first. Told apart by address, not by content.
  size_t parsed_count_ = 0;
  size_t element_count_ = 0;
};

}  // namespace sakia::rules
