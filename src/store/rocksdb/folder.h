// The data folder: who owns it, and which format it has.
#pragma once

#include <filesystem>
#include <utility>

#include "base/status.h"

namespace sakia::embedded {

// Covers keys.h, store/record_codec.h, store/chunk.h, replicate/row_state.h and the rules' keys and index
// values.
inline constexpr int kFormatVersion = 1;

// Ownership of a folder, until destruction or the end of the process.
class FolderLock {
 public:
  // Creates and stamps the folder if it is new. Errors are as for OpenEmbeddedStore.
  static Result<FolderLock> Acquire(const std::filesystem::path& folder);

  FolderLock(FolderLock&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  ~FolderLock();

 private:
  explicit FolderLock(int descriptor) : descriptor_(descriptor) {}

  int descriptor_;
};

}  // namespace sakia::embedded
