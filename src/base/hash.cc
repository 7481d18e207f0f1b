#include "base/hash.h"

// OpenSSL 3's replacement for SHA256_Init allocates on each call, which triples the cost of a short key.
#define OPENSSL_SUPPRESS_DEPRECATED
#define XXH_INLINE_ALL

#include <openssl/sha.h>
#include <xxhash.h>

#include <array>

#include "base/status.h"

namespace sakia {

Digest SecureDigest(std::string_view bytes) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> hash{};
  SHA256_CTX context;
  SHA256_Init(&context);
  SHA256_Update(&context, bytes.data(), bytes.size());
  SHA256_Final(hash.data(), &context);
  ByteReader in({reinterpret_cast<const char*>(hash.data()), hash.size()});
  return ReadDigest(in);
}

Digest FastDigest(std::string_view bytes, uint64_t seed) {
  const XXH128_hash_t hash = XXH3_128bits_withSeed(bytes.data(), bytes.size(), seed);
  return {hash.high64, hash.low64};
}

}  // namespace sakia
