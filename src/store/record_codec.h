// Records as bytes, for stores that keep opaque values. The field lists below are the stored format.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

#include "base/bytes.h"
#include "base/status.h"
#include "store/records.h"

namespace sakia {
namespace record_codec {

// A reference to a record of type T, const or not.
template <typename Reference, typename T>
concept Is = std::is_same_v<std::remove_cvref_t<Reference>, T>;

auto Fields(Is<Position> auto& r) { return std::tie(r.bytes); }
auto Fields(Is<DefinitionRecord> auto& r) { return std::tie(r.id, r.fingerprint, r.label); }
auto Fields(Is<ConfigRecord> auto& r) { return std::tie(r.id, r.text, r.definitions); }
auto Fields(Is<ResumePoint> auto& r) { return std::tie(r.position, r.transaction, r.changes); }
auto Fields(Is<Checkpoint> auto& r) { return std::tie(r.op, r.position); }
auto Fields(Is<WriteCheckpoint> auto& r) { return std::tie(r.number, r.position); }
auto Fields(Is<StoredWriteCheckpoint> auto& r) { return std::tie(r.checkpoint, r.expires_from); }
auto Fields(Is<StreamRecord> auto& r) {
  return std::tie(r.id, r.log_name, r.source_identity, r.active, r.building, r.retired, r.resume,
                  r.consistent_from, r.checkpoint);
}
auto Fields(Is<ColumnRecord> auto& r) { return std::tie(r.name, r.signature); }
auto Fields(Is<TableRecord> auto& r) {
  return std::tie(r.id, r.source_id, r.definitions, r.signature, r.layout, r.columns, r.phase, r.generation,
                  r.since, r.cursor, r.needs_sweep);
}
auto Fields(Is<BucketHead> auto& r) {
  return std::tie(r.last_op, r.checksum, r.ops, r.removes, r.superseding_ops, r.chunks, r.bytes, r.key);
}
auto Fields(Is<BucketUpkeep> auto& r) {
  return std::tie(r.version, r.valid_from, r.compacted_through, r.moved_ops, r.spent_removes, r.chunks_seen,
                  r.next_check, r.queued_at, r.leased);
}
auto Fields(Is<StreamUpkeep> auto& r) {
  return std::tie(r.compacted_before, r.checkpoint_changes_invalid_before, r.queued_through);
}
template <typename... T>
auto& Fields(const std::tuple<T...>& fields) {
  return fields;
}
template <typename... T>
auto& Fields(std::tuple<T...>& fields) {
  return fields;
}

template <typename T>
inline constexpr bool kIsOptional = false;
template <typename T>
inline constexpr bool kIsOptional<std::optional<T>> = true;
template <typename T>
inline constexpr bool kIsVector = false;
template <typename T>
inline constexpr bool kIsVector<std::vector<T>> = true;

template <typename T>
void Write(std::string& out, const T& value) {
  if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    AppendVarint(out, static_cast<uint64_t>(value));
  } else if constexpr (std::is_same_v<T, std::string>) {
    AppendSized(out, value);
  } else if constexpr (std::is_same_v<T, Digest>) {
    AppendDigest(out, value);
  } else if constexpr (std::is_same_v<T, Time>) {
    Write(out, value.time_since_epoch().count());
  } else if constexpr (kIsOptional<T>) {
    Write(out, value.has_value());
    if (value) Write(out, *value);
  } else if constexpr (kIsVector<T>) {
    Write(out, value.size());
    for (const auto& item : value) Write(out, item);
  } else {
    std::apply([&](const auto&... fields) { (Write(out, fields), ...); }, Fields(value));
  }
}

template <typename T>
void Read(ByteReader& in, T& value) {
  if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    value = static_cast<T>(in.Varint());
  } else if constexpr (std::is_same_v<T, std::string>) {
    value = in.Sized();
  } else if constexpr (std::is_same_v<T, Digest>) {
    value = ReadDigest(in);
  } else if constexpr (std::is_same_v<T, Time>) {
    value = Time(Duration(in.Varint()));
  } else if constexpr (kIsOptional<T>) {
    if (in.Varint() != 0) Read(in, value.emplace());
  } else if constexpr (kIsVector<T>) {
    for (uint64_t count = in.Varint(); count > 0 && in.ok(); --count) Read(in, value.emplace_back());
  } else {
    std::apply([&](auto&... fields) { (Read(in, fields), ...); }, Fields(value));
  }
}

}  // namespace record_codec

// `record` is a record, a number, or a tuple of them.
template <typename Record>
std::string EncodeRecord(const Record& record) {
  std::string bytes;
  record_codec::Write(bytes, record);
  return bytes;
}

template <typename Record>
Result<Record> DecodeRecord(std::string_view bytes) {
  Record record{};
  ByteReader in(bytes);
  record_codec::Read(in, record);
  if (!in.ok() || !in.empty()) {
    return Error(Code::kCorrupt, "a stored record is damaged. Delete the storage to replicate afresh.");
  }
  return record;
}

}  // namespace sakia
