#include "replicate/takeover.h"

#include "base/log.h"
#include "replicate/job.h"

namespace sakia {
namespace {

// As a stream's `consistent_from`: no log ever gets there.
Position Never() { return {std::string(32, '\xff')}; }

Status Retire(Store& store, Source& source, const StreamRecord& seen) {
  SAKIA_ASSIGN(const auto lease, Lease::Acquire(store, seen.id));
  SAKIA_ASSIGN(StreamRecord stored, ReadUnchanged(store, seen));
  if (!stored.log_name.empty()) SAKIA_TRY(source.DropLog(stored.log_name));
  SAKIA_TRY(SaveStream(store, lease->fence(), stored, {.id = seen.id, .retired = true}));
  LogInfo("retired stream {}", Number(seen.id));
  return {};
}

}  // namespace

bool IsWanted(std::span<const StreamRecord> streams, StreamId stream) {
  const StreamRecord* serving = ServingStream(streams);
  const StreamRecord* newest = NewestStream(streams);
  return (serving != nullptr && stream == serving->id) || (newest != nullptr && stream == newest->id);
}

Result<std::vector<std::unique_ptr<Lease>>> FreezeOlderThan(Store& store, StreamId stream) {
  SAKIA_ASSIGN(const std::vector<StreamRecord> streams, ReadStreams(store));
  std::vector<std::unique_ptr<Lease>> leases;
  for (const StreamRecord& older : streams) {
    if (older.id >= stream || !older.newest_config()) continue;
    SAKIA_ASSIGN(leases.emplace_back(), Lease::Acquire(store, older.id, Claim::kAtOnce));
    SAKIA_ASSIGN(StreamRecord stored, ReadStream(store, older.id));
    StreamRecord frozen = stored;
    frozen.consistent_from = Never();
    SAKIA_TRY(SaveStream(store, leases.back()->fence(), stored, frozen));
  }
  return leases;
}

Status Thaw(Store& store, Source& source, StreamRecord& stream) {
  if (stream.consistent_from != Never()) return {};
  SAKIA_ASSIGN(std::vector<StreamRecord> streams, ReadStreams(store));
  for (const StreamRecord& newer : streams) {
    if (newer.id > stream.id && newer.building && !newer.active)
      SAKIA_TRY(Lease::Acquire(store, newer.id, Claim::kAtOnce).status());
  }
  SAKIA_ASSIGN(streams, ReadStreams(store));
  if (!IsWanted(streams, stream.id))
    return Error(Code::kFenced, "stream {} has been replaced", Number(stream.id));
  SAKIA_ASSIGN(stream.consistent_from, source.Head());
  return source.Mark();
}

Status RetireUnwanted(Store& store, Source& source, std::span<const StreamRecord> streams) {
  Status failure;
  for (const StreamRecord& stream : streams) {
    if (stream.retired || IsWanted(streams, stream.id)) continue;
    if (Status status = Retire(store, source, stream); !status.ok()) failure = std::move(status);
  }
  return failure;
}

}  // namespace sakia
