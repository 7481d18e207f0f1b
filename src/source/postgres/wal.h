// Places in Postgres's write-ahead log, and the messages that we write to it.
#pragma once

#include <fmt/core.h>

#include <charconv>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "base/clock.h"
#include "base/position.h"

namespace sakia::postgres {

using Lsn = uint64_t;

inline constexpr std::string_view kPublication = "powersync";

inline Position ToPosition(Lsn lsn) {
  Position position;
  AppendFixed(position.bytes, lsn);
  return position;
}

// The empty position is 0, which Postgres takes for none.
inline Lsn ToLsn(const Position& position) { return ByteReader(position.bytes).Fixed<Lsn>(); }

// Reads "1A/B374D8". Anything else is 0.
inline Lsn ParseLsn(std::string_view text) {
  const char* const end = text.data() + text.size();
  uint32_t high = 0;
  uint32_t low = 0;
  const char* const slash = std::from_chars(text.data(), end, high, 16).ptr;
  if (slash == end || *slash != '/') return 0;
  std::from_chars(slash + 1, end, low, 16);
  return Lsn{high} << 32 | low;
}

inline constexpr size_t kLsnTextSize = 17;

// Writes "0000001A/00B374D8" and returns its end.
inline char* WriteLsn(char* out, Lsn lsn) {
  return fmt::format_to(out, "{:08X}/{:08X}", lsn >> 32, lsn & 0xffffffff);
}

inline std::string FormatLsn(Lsn lsn) {
  std::string text(kLsnTextSize, '0');
  WriteLsn(text.data(), lsn);
  return text;
}

// Postgres counts microseconds from here.
inline constexpr PreciseTime kEpoch = std::chrono::sys_days(std::chrono::year(2000) / 1 / 1);

inline constexpr std::string_view kMessagePrefix = "sakia";
// Read back as a kMark.
inline constexpr std::string_view kMarkMessage = "mark";
// Read back as an empty transaction, which takes the log past all that was written before it.
inline constexpr std::string_view kNudgeMessage = "nudge";

// The statement that writes one of those. It is transactional, because only a commit is flushed at once.
inline std::string EmitStatement(std::string_view message) {
  return fmt::format("SELECT pg_logical_emit_message(true, '{}', '{}')", kMessagePrefix, message);
}

}  // namespace sakia::postgres
