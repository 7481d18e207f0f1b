// What a command reads from its surroundings: variables and small files.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "base/status.h"

namespace sakia {

using Environment = std::map<std::string, std::string, std::less<>>;

// The process's variables, over those of `.env` in the working directory.
Result<Environment> LoadEnvironment();

// `NAME=value` lines, with optional `export`, quotes and comments. Other lines are skipped.
Environment ParseDotEnv(std::string_view text);

// kMisconfigured if the file cannot be read or is larger than Yaml::kMaxBytes.
Result<std::string> ReadSmallFile(const std::filesystem::path& path);

}  // namespace sakia
