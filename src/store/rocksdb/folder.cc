#include "store/rocksdb/folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <array>
#include <cerrno>

namespace sakia::embedded {
namespace {

namespace fs = std::filesystem;

Status Unusable(const fs::path& folder, const std::error_code& error) {
  return Error(
      Code::kMisconfigured,
      "cannot use the data folder {}: {}. Give this user access to it, or set storage.path to another.",
      folder.string(), error.message());
}

std::error_code LastError() { return {errno, std::system_category()}; }

}  // namespace

Result<FolderLock> FolderLock::Acquire(const fs::path& folder) {
  std::error_code error;
  // It holds every user's rows.
  if (fs::create_directories(folder, error)) fs::permissions(folder, fs::perms::owner_all, error);
  if (error) return Unusable(folder, error);

  FolderLock lock(open((folder / "FORMAT").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (lock.descriptor_ < 0) return Unusable(folder, LastError());
  if (flock(lock.descriptor_, LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) return Unusable(folder, LastError());
    return Error(
        Code::kFenced,
        "the data folder {} is in use by another Sakia process. Stop that one, or set storage.path to "
        "another folder.",
        folder.string());
  }

  const std::string stamp = fmt::format("sakia embedded store, format {}\n", kFormatVersion);
  std::array<char, 64> found{};
  const ssize_t size = read(lock.descriptor_, found.data(), found.size());
  if (size < 0) return Unusable(folder, LastError());
  if (size == 0 && !fs::exists(folder / "rocksdb", error)) {
    const bool stamped = write(lock.descriptor_, stamp.data(), stamp.size()) == std::ssize(stamp);
    if (!stamped || fsync(lock.descriptor_) != 0) return Unusable(folder, LastError());
  } else if (std::string_view(found.data(), size) != stamp) {
    return Error(
        Code::kMisconfigured,
        "the data folder {} is not in format {}, the newest that this release reads (see its FORMAT file). "
        "Upgrade Sakia, or set storage.path to another folder.",
        folder.string(), kFormatVersion);
  }
  return lock;
}

FolderLock::~FolderLock() {
  if (descriptor_ >= 0) close(descriptor_);
}

}  // namespace sakia::embedded
