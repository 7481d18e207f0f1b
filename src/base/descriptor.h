// Open files and sockets.
#pragma once

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <system_error>
#include <utility>
#include <vector>

#include "base/status.h"

namespace sakia {

// Owns a file descriptor, or a negative number.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  int number() const { return number_; }

 private:
  int number_;
};

// For libraries that read certificates and keys only from files. These are never on a disk.
class MemoryFiles {
 public:
  // The path of a new one, which lasts as long as this object.
  Result<std::string> Add(std::string_view content) {
    const int file = files_.emplace_back(memfd_create("pem", MFD_CLOEXEC)).number();
    if (file < 0 || fchmod(file, S_IRUSR | S_IWUSR) != 0 ||
        write(file, content.data(), content.size()) != std::ssize(content)) {
      return Error(Code::kUnavailable, "cannot hold a certificate in memory: {}",
                   std::generic_category().message(errno));
    }
    return fmt::format("/proc/self/fd/{}", file);
  }

 private:
  std::vector<Descriptor> files_;
};

}  // namespace sakia
