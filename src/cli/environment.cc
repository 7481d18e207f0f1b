#include "cli/environment.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "base/yaml.h"

namespace sakia {
namespace {

std::string_view Trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

// Takes a value off the front of `text`. Only a quoted one may span lines.
std::string TakeValue(std::string_view& text) {
  text = Trim(text);
  const bool opens = text.find_first_of("\"'`") == 0;
  const size_t close = opens ? text.find(text[0], 1) : std::string_view::npos;
  if (close == std::string_view::npos) return std::string(Trim(text.substr(0, text.find_first_of("#\n"))));
  std::string value(text.substr(1, close - 1));
  if (text[0] == '"') {
    for (size_t at = 0; (at = value.find("\\n", at)) != std::string::npos;) value.replace(at, 2, "\n");
  }
  text.remove_prefix(close);
  return value;
}

}  // namespace

Environment ParseDotEnv(std::string_view text) {
  std::string plain(text.substr(text.starts_with("\xEF\xBB\xBF") ? 3 : 0));
  std::erase(plain, '\r');
  plain += '\n';
  Environment variables;
  for (text = plain; !text.empty(); text.remove_prefix(text.find('\n') + 1)) {
    const size_t end = text.find_first_of("=#\n");
    if (text[end] != '=') continue;
    std::string_view name = Trim(text.substr(0, end));
    if (name.starts_with("export ")) name = Trim(name.substr(7));
    text.remove_prefix(end + 1);
    variables[std::string(name)] = TakeValue(text);
  }
  return variables;
}

Result<Environment> LoadEnvironment() {
  Environment variables;
  if (std::error_code ignored; std::filesystem::is_regular_file(".env", ignored)) {
    SAKIA_ASSIGN(const std::string text, ReadSmallFile(".env"));
    variables = ParseDotEnv(text);
  }
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const size_t equals = text.find('=');
    variables[std::string(text.substr(0, equals))] = text.substr(equals + 1);
  }
  return variables;
}

Result<std::string> ReadSmallFile(const std::filesystem::path& path) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rb"), std::fclose);
  std::string text;
  std::array<char, 16'384> block{};
  while (file && std::feof(file.get()) == 0 && std::ferror(file.get()) == 0) {
    text.append(block.data(), std::fread(block.data(), 1, block.size(), file.get()));
    if (text.size() > Yaml::kMaxBytes) {
      return Error(Code::kMisconfigured, "{} is over the limit of {} MiB", path.string(),
                   Yaml::kMaxBytes >> 20);
    }
  }
  if (!file || std::ferror(file.get()) != 0) {
    const std::error_code cause(errno, std::generic_category());
    return Error(Code::kMisconfigured, "cannot read {}: {}", path.string(), cause.message());
  }
  return text;
}

}  // namespace sakia
