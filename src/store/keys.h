// Ids as bytes that sort as the ids do. Every part but text has a fixed width.
#pragma once

#include <string>
#include <string_view>
#include <type_traits>

#include "base/bytes.h"
#include "base/clock.h"
#include "store/ids.h"

namespace sakia {

inline void AppendPart(std::string& out, std::string_view text) { out.append(text); }
inline void AppendPart(std::string& out, const Digest& digest) { AppendDigest(out, digest); }
inline void AppendPart(std::string& out, Time time) {
  AppendFixed(out, static_cast<uint64_t>(time.time_since_epoch().count()));
}
template <std::unsigned_integral T>
void AppendPart(std::string& out, T number) {
  AppendFixed(out, number);
}
template <typename Id>
  requires std::is_enum_v<Id>
void AppendPart(std::string& out, Id id) {
  AppendFixed(out, Number(id));
}
template <typename Tag>
void AppendPart(std::string& out, const KeyedId<Tag>& id) {
  AppendPart(out, id.definition);
  AppendPart(out, id.key);
}

template <typename... Parts>
std::string Joined(const Parts&... parts) {
  std::string bytes;
  (AppendPart(bytes, parts), ...);
  return bytes;
}

// For any id, or a Digest.
template <typename Id>
Id ReadId(ByteReader& in) {
  if constexpr (std::is_enum_v<Id>) {
    return Id{in.Fixed<uint64_t>()};
  } else if constexpr (std::is_same_v<Id, Digest>) {
    return ReadDigest(in);
  } else {
    return {ReadId<DefinitionId>(in), ReadDigest(in)};
  }
}

template <typename Id>
Id ReadId(std::string_view bytes) {
  ByteReader in(bytes);
  return ReadId<Id>(in);
}

inline Time ReadTime(ByteReader& in) { return Time(Duration(in.Fixed<uint64_t>())); }

// The least and the greatest id that a bucket of `definition` can have.
inline BucketId FirstBucket(DefinitionId definition) { return {definition, {}}; }
inline BucketId LastBucket(DefinitionId definition) { return {definition, {UINT64_MAX, UINT64_MAX}}; }

}  // namespace sakia
