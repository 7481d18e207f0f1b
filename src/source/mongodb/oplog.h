// Places in a replica set's history, and the marks that we write there.
#pragma once

#include <algorithm>

#include "base/bytes.h"
#include "base/position.h"
#include "mongodb/driver.h"

namespace sakia::mongodb {

// The official service has this collection too, so users have granted it. Each ignores the other's documents.
inline constexpr const char* kMarks = "_powersync_checkpoints";
inline constexpr std::string_view kMarkId = "_sakia_mark";

// A position is a cluster time, a byte that says whether its changes are past, and then perhaps the resume
// token of the last event that was read.
inline Position PositionBefore(uint64_t time) {
  Position position;
  AppendFixed(position.bytes, time);
  return position;
}
inline Position PositionAfter(uint64_t time, std::string_view token = {}) {
  return {PositionBefore(time).bytes.append("+").append(token)};
}
inline uint64_t TimeOf(const Position& position) { return ByteReader(position.bytes).Fixed<uint64_t>(); }
inline std::string_view TokenOf(const Position& position) {
  return std::string_view(position.bytes).substr(std::min(position.bytes.size(), sizeof(uint64_t) + 1));
}

// Of the primary's latest write.
inline Result<uint64_t> LatestTime(Session& session) {
  SAKIA_ASSIGN(const Document reply, session.Run(Document("hello", 1)));
  const uint64_t time = reply.fields().Integer("lastWrite.opTime.ts");
  if (time == 0) return Error(Code::kMisconfigured, "the MongoDB source is not a member of a replica set");
  return time;
}

// Also creates the collection.
inline Status WriteMark(Session& session) {
  return session
      .Write(Verb::kUpdate, kMarks, List::Of(Replace(Text{kMarkId}, Document("$inc", Document("i", 1)))))
      .status();
}

}  // namespace sakia::mongodb
