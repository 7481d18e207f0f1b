// Builds JSON from nested braces, for replies where plain code matters more than speed.
#pragma once

#include <concepts>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/json_writer.h"

namespace sakia {

// One value, as compact text. Strings are always escaped.
class JsonText {
 public:
  using Member = std::pair<std::string_view, JsonText>;

  // Members made from an empty optional are left out.
  static JsonText Object(std::initializer_list<Member> members) { return Object(std::vector(members)); }
  static JsonText Object(const std::vector<Member>& members) {
    JsonText object;
    for (const auto& [key, value] : members) {
      if (!value.text_.empty()) object.Append(JsonString(key) + ':' + value.text_);
    }
    object.text_ = '{' + object.text_ + '}';
    return object;
  }

  template <typename Items, typename Convert>
  static JsonText List(const Items& items, const Convert& convert) {
    JsonText list;
    for (const auto& item : items) list.Append(JsonText(convert(item)).text_);
    list.text_ = '[' + list.text_ + ']';
    return list;
  }

  JsonText(std::nullptr_t) : text_("null") {}
  JsonText(bool flag) : text_(flag ? "true" : "false") {}
  JsonText(std::integral auto number) : text_(std::to_string(number)) {}
  // Requires a finite one.
  JsonText(double number) { AppendReal(text_, number); }
  JsonText(std::string_view text) : text_(JsonString(text)) {}
  JsonText(const std::string& text) : text_(JsonString(text)) {}
  JsonText(const char* text) : text_(JsonString(text)) {}
  template <typename T>
  JsonText(const std::optional<T>& value) : text_(value ? JsonText(*value).text_ : "") {}
  template <typename T>
  JsonText(const std::vector<T>& items) : JsonText(List(items, std::identity())) {}

  const std::string& text() const { return text_; }

 private:
  JsonText() = default;
  void Append(std::string_view item) { text_.append(text_.empty() ? "" : ",").append(item); }

  std::string text_;
};

// For a member that is there only on a condition.
inline std::optional<JsonText> If(bool condition, JsonText value) {
  return condition ? std::optional(std::move(value)) : std::nullopt;
}

}  // namespace sakia
