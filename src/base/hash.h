// 128-bit hashes and random numbers. Both hashes are part of the stored format.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/bytes.h"

namespace sakia {

struct Digest {
  uint64_t high = 0;
  uint64_t low = 0;

  friend auto operator<=>(const Digest&, const Digest&) = default;
  friend size_t hash_value(const Digest& digest) { return digest.low; }
};

// Truncated SHA-256. For identities: a user who could craft a collision would reach someone else's rows.
Digest SecureDigest(std::string_view bytes);

// XXH3. For noticing that content has changed.
Digest FastDigest(std::string_view bytes, uint64_t seed = 0);

// Sixteen bytes that sort as the digest does.
inline void AppendDigest(std::string& out, const Digest& digest) {
  AppendFixed(out, digest.high);
  AppendFixed(out, digest.low);
}

inline Digest ReadDigest(ByteReader& in) { return {in.Fixed<uint64_t>(), in.Fixed<uint64_t>()}; }

}  // namespace sakia
