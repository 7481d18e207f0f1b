// Compresses what clients are sent. The doorway to ISA-L, zlib and zstd.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/status.h"
#include "sync/session.h"

namespace sakia {

// Fewer bytes fit in one packet anyway, and are usually a commit that someone is waiting for.
inline constexpr size_t kWorthCompressing = 1024;

// Raw DEFLATE blocks that refer to nothing before them, and end with the marker 00 00 ff ff. So a stream can
// be made of any number of them, and needs no memory in between.
std::string Deflate(std::string_view bytes);
// Reads a WebSocket message, which is such blocks less the marker. kLimit past `max_bytes`.
Result<std::string> Inflate(std::string blocks, size_t max_bytes);

// The body of one HTTP reply. One thread at a time.
class Compressor {
 public:
  // `coding` is "gzip" or "zstd". Null for any other.
  static std::unique_ptr<Compressor> For(std::string_view coding);
  virtual ~Compressor() = default;

  // The next bytes of the body, from which the client can read all of `lines`.
  virtual std::string Add(std::span<const Line> lines) = 0;
  // The last bytes.
  virtual std::string Finish() = 0;
  // There will be no lines for a while.
  virtual void Rest() {}
};

}  // namespace sakia
