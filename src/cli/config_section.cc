#include "cli/config_section.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstdlib>
#include <numeric>
#include <utility>

#include "base/json_writer.h"

namespace sakia {
namespace {

constexpr std::string_view kNameCharacters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";

std::string Lower(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

std::optional<double> ToNumber(const std::string& text) {
  char* end = nullptr;
  const double number = std::strtod(text.c_str(), &end);
  const bool whole_text = text.find_first_not_of(" \t\r\n", end - text.c_str()) == std::string::npos;
  return whole_text && std::isfinite(number) ? std::optional(number) : std::nullopt;
}

size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t best = std::min({row[j] + 1, row[j - 1] + 1, diagonal + (c == b[j - 1] ? 0 : 1)});
      diagonal = std::exchange(row[j], best);
    }
  }
  return row.back();
}

// The value of `!env NAME` or `!env NAME::type`. An error is worded to follow the key's path.
Result<std::string> Substitute(std::string_view reference, const Environment& environment) {
  const std::string_view name = reference.substr(0, reference.find("::"));
  const std::string_view cast = reference.substr(name.size());
  if (!name.starts_with("PS_") || name.find_first_not_of(kNameCharacters) != std::string_view::npos) {
    return Error(Code::kInvalid, "needs a variable name that starts with PS_ after `!env`, and nothing else");
  }
  const auto found = environment.find(name);
  if (found == environment.end()) {
    return Error(Code::kInvalid, "reads {}, which is not set. Export it, or put it in .env", name);
  }
  if (cast.empty() || cast == "::string") return found->second;
  if (cast == "::boolean") {
    std::string word = Lower(found->second);
    if (word == "true" || word == "false") return word;
    return Error(Code::kInvalid, "reads {}, which must be true or false", name);
  }
  if (cast != "::number")
    return Error(Code::kInvalid, "has an unknown cast. Use ::string, ::number or ::boolean");
  const std::optional<double> number = ToNumber(found->second);
  if (!number) return Error(Code::kInvalid, "reads {}, which must be a number", name);
  std::string digits;
  AppendReal(digits, *number);
  return digits;
}

}  // namespace

ConfigSection::ConfigSection(ConfigFile& file, const Yaml& root)
    : ConfigSection(file, &root, "", root.position) {}

ConfigSection::ConfigSection(ConfigFile& file, const Yaml* node, std::string path, TextPosition position)
    : file_(&file), node_(node), path_(std::move(path)), position_(position) {
  if (node_ && node_->kind != Yaml::Kind::kMap) {
    node_ = nullptr;
    Fail("", "must be a map, written as `key: value` lines");
  }
}

void ConfigSection::Expect(Words usual, Words more) const {
  if (!node_) return;
  std::vector<std::string_view> known = usual;
  known.insert(known.end(), more);
  for (const Yaml& entry : node_->children) {
    if (std::ranges::find(known, entry.key) != known.end()) continue;
    // With the space after its colon left out, a key holds its value too.
    std::string name =
        entry.key.substr(0, std::min<size_t>(entry.key.find_first_not_of(kNameCharacters), 64));
    const auto distance = [lower = Lower(name)](std::string_view key) { return EditDistance(lower, key); };
    const std::string_view nearest = std::ranges::min(known, {}, distance);
    const bool close = 2 * distance(nearest) <= std::max(name.size(), nearest.size());
    if (name.size() < entry.key.size()) name += "...";
    file_->warnings.push_back(
        Message(entry.key_position, name,
                close ? fmt::format("is not a known key, and is ignored. Did you mean `{}`?", nearest)
                      : "is not a known key, and is ignored"));
  }
}

ConfigSection ConfigSection::Map(std::string_view key) const {
  return {*file_, Find(key), PathOf(key), PositionOf(key)};
}

std::vector<ConfigSection> ConfigSection::Maps(std::string_view key) const {
  std::vector<ConfigSection> maps;
  const Yaml* list = Find(key);
  if (!list) return maps;
  if (list->kind != Yaml::Kind::kList) {
    Fail(key, "must be a list. Start each item with `- `");
    return maps;
  }
  for (size_t i = 0; i < list->children.size(); ++i) {
    const Yaml& item = list->children[i];
    const ConfigSection map(*file_, &item, fmt::format("{}[{}]", PathOf(key), i), item.position);
    if (map.present()) maps.push_back(map);
  }
  return maps;
}

std::optional<std::string> ConfigSection::String(std::string_view key) const {
  const Yaml* node = Find(key);
  return node ? Scalar(*node, key) : std::nullopt;
}

std::vector<std::string> ConfigSection::Strings(std::string_view key) const {
  std::vector<std::string> strings;
  const auto add = [&](const Yaml& item) {
    std::optional<std::string> text = Scalar(item, key);
    if (text && !text->empty()) strings.push_back(*std::move(text));
  };
  const Yaml* node = Find(key);
  if (node && node->kind == Yaml::Kind::kList) {
    std::ranges::for_each(node->children, add);
  } else if (node) {
    add(*node);
  }
  return strings;
}

std::optional<std::string> ConfigSection::Choice(std::string_view key, Words choices) const {
  std::optional<std::string> text = String(key);
  if (!text || std::ranges::find(choices, *text) != choices.end()) return text;
  Fail(key, fmt::format("must be one of: {}", fmt::join(choices, ", ")));
  return std::nullopt;
}

std::optional<bool> ConfigSection::Boolean(std::string_view key) const {
  const std::optional<std::string> word = Choice(key, {"true", "false"});
  return word ? std::optional(*word == "true") : std::nullopt;
}

std::optional<int64_t> ConfigSection::Integer(std::string_view key, int64_t least, int64_t most) const {
  const std::optional<std::string> text = String(key);
  if (!text) return std::nullopt;
  const std::optional<double> number = text->empty() ? std::nullopt : ToNumber(*text);
  if (number && *number == std::floor(*number) && *number >= static_cast<double>(least) &&
      *number <= static_cast<double>(most)) {
    return static_cast<int64_t>(*number);
  }
  Fail(key, fmt::format("must be a whole number from {} to {}", least, most));
  return std::nullopt;
}

AddressRules ConfigSection::RejectedRanges(std::string_view key) const {
  AddressRules rules;
  for (const std::string& range : Strings(key)) {
    if (!rules.Reject(range)) Fail(key, "may list only `local`, and ranges such as 10.0.0.0/8 or fc00::/7");
  }
  return rules;
}

void ConfigSection::Fail(std::string_view key, std::string_view problem) const {
  file_->errors.push_back(Message(PositionOf(key), key, problem));
}

void ConfigSection::Warn(std::string_view key, std::string_view problem) const {
  file_->warnings.push_back(Message(PositionOf(key), key, problem));
}

const Yaml* ConfigSection::Find(std::string_view key) const {
  const Yaml* found = node_ && !key.empty() ? node_->Find(key) : nullptr;
  return found && found->kind != Yaml::Kind::kNull ? found : nullptr;
}

std::string ConfigSection::PathOf(std::string_view key) const {
  return fmt::format("{}{}{}", path_, path_.empty() || key.empty() ? "" : ".", key);
}

TextPosition ConfigSection::PositionOf(std::string_view key) const {
  const Yaml* found = Find(key);
  return found ? found->position : position_;
}

std::string ConfigSection::Message(TextPosition at, std::string_view key, std::string_view problem) const {
  const std::string path = PathOf(key);
  return fmt::format("{}:{}:{}: {} {}", file_->name, at.line, at.column,
                     path.empty() ? "the config" : fmt::format("`{}`", path), problem);
}

std::optional<std::string> ConfigSection::Scalar(const Yaml& node, std::string_view key) const {
  const auto fail = [&](std::string_view problem) {
    file_->errors.push_back(Message(node.position, key, problem));
    return std::nullopt;
  };
  if (node.kind == Yaml::Kind::kList || node.kind == Yaml::Kind::kMap) {
    return fail("must be a single value, not a list or map");
  }
  if (node.tag.empty()) return node.text;
  if (node.tag != "!env") return fail("has a tag other than `!env`. Quote a value that starts with `!`");
  Result<std::string> value = Substitute(node.text, file_->environment);
  if (!value.ok()) return fail(value.status().message());
  return *std::move(value);
}

}  // namespace sakia
