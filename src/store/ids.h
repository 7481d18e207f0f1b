// What stored things are called. Each id is a type of its own, so passing one for another does not compile.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/hash.h"

namespace sakia {

// From one rising sequence for the whole store, with gaps. Zero is before every op.
enum class OpId : uint64_t {};
inline constexpr OpId kNoOp{0};
inline constexpr OpId kLastOp{INT64_MAX};

// Rises with each new replication stream.
enum class StreamId : uint64_t {};
// These two are drawn from the op id sequence.
enum class ConfigId : uint64_t {};
enum class TableId : uint64_t {};
// Random, so that neither a later deploy nor a wiped store repeats a bucket name.
enum class DefinitionId : uint64_t {};
// A share of a stream's parameter entries that a store keeps in op id order.
enum class PartitionId : uint64_t {};

template <typename Id>
constexpr uint64_t Number(Id id) {
  return static_cast<uint64_t>(id);
}

constexpr OpId Before(OpId op) { return OpId{Number(op) - 1}; }
constexpr OpId After(OpId op) { return OpId{Number(op) + 1}; }

// A key within a definition. It is held as a digest, so that it has one width in every store however long it
// is.
template <typename Tag>
struct KeyedId {
  static KeyedId Of(DefinitionId definition, std::string_view key) { return {definition, SecureDigest(key)}; }

  DefinitionId definition{};
  Digest key;

  friend auto operator<=>(const KeyedId&, const KeyedId&) = default;
  friend size_t hash_value(const KeyedId& id) { return id.key.low ^ Number(id.definition); }
};

using BucketId = KeyedId<struct BucketTag>;
using LookupId = KeyedId<struct LookupTag>;

// One device of one user.
struct ClientId {
  static ClientId Of(std::string_view user, std::string_view client) {
    std::string both;
    AppendSized(both, user);
    return {SecureDigest(both.append(client))};
  }

  Digest digest;

  friend auto operator<=>(const ClientId&, const ClientId&) = default;
  friend size_t hash_value(const ClientId& id) { return id.digest.low; }
};

}  // namespace sakia
