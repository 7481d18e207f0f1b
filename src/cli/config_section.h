// Typed reading of the service config's maps, with `!env` and messages that carry positions.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/address_rules.h"
#include "base/yaml.h"
#include "cli/environment.h"

namespace sakia {

// What all sections of one file share.
struct ConfigFile {
  std::string name;
  const Environment& environment;
  std::vector<std::string>& warnings;
  std::vector<std::string> errors;
};

// A map, which may be absent and then has no keys. A key set to null is absent too. A getter returns nothing
// for an absent key, and also for a wrong one after recording the error, so one run finds every problem.
// Messages never quote a value.
class ConfigSection {
 public:
  using Words = std::initializer_list<std::string_view>;

  // Both must outlive the section and those taken from it.
  ConfigSection(ConfigFile& file, const Yaml& root);

  bool present() const { return node_ != nullptr; }
  bool Has(std::string_view key) const { return Find(key) != nullptr; }

  // Warns of each key that is in neither.
  void Expect(Words usual, Words more = {}) const;

  ConfigSection Map(std::string_view key) const;
  std::vector<ConfigSection> Maps(std::string_view key) const;

  std::optional<std::string> String(std::string_view key) const;
  // A lone string counts as a list of one.
  std::vector<std::string> Strings(std::string_view key) const;
  std::optional<std::string> Choice(std::string_view key, Words choices) const;
  std::optional<bool> Boolean(std::string_view key) const;
  std::optional<int64_t> Integer(std::string_view key, int64_t least, int64_t most) const;
  AddressRules RejectedRanges(std::string_view key) const;

  // One of the process's variables, whatever its name begins with. Nothing if it is empty.
  std::optional<std::string> Variable(std::string_view name) const {
    const auto found = file_->environment.find(name);
    return found == file_->environment.end() || found->second.empty() ? std::nullopt
                                                                      : std::optional(found->second);
  }

  // Records "position: `path.key` `problem`". An empty `key` means the section itself.
  void Fail(std::string_view key, std::string_view problem) const;
  void Warn(std::string_view key, std::string_view problem) const;

  // How many errors the whole file has so far.
  size_t errors() const { return file_->errors.size(); }

 private:
  ConfigSection(ConfigFile& file, const Yaml* node, std::string path, TextPosition position);

  const Yaml* Find(std::string_view key) const;
  std::string PathOf(std::string_view key) const;
  TextPosition PositionOf(std::string_view key) const;
  std::string Message(TextPosition at, std::string_view key, std::string_view problem) const;
  std::optional<std::string> Scalar(const Yaml& node, std::string_view key) const;

  ConfigFile* file_;
  const Yaml* node_;
  std::string path_;
  TextPosition position_;
};

}  // namespace sakia
