// Where large chunks go.
#pragma once

#include <string>

#include "base/clock.h"

namespace sakia {

struct S3Options {
  std::string bucket;
  std::string region = "us-east-1";
  std::string prefix;
  std::string endpoint;  // Empty for Amazon's.
  bool force_path_style = false;

  std::string access_key_id;
  std::string secret_access_key;
  std::string session_token;  // For temporary keys.

  size_t concurrency_limit = 16;
  // Of a chunk's rows before compression.
  size_t inline_threshold_bytes = 16'384;
  Duration silence_timeout = std::chrono::seconds(15);
};

}  // namespace sakia
