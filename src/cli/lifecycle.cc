#include "cli/lifecycle.h"

#include "replicate/job.h"
#include "replicate/lease.h"

namespace sakia {
namespace {

// Waits out the lease of a process that has died.
Result<std::unique_ptr<Lease>> AwaitLease(Store& store, StreamId stream) {
  constexpr Duration kPause{250};
  for (Duration waited{}; waited <= Lease::kDuration; waited += kPause) {
    auto lease = Lease::Acquire(store, stream);
    if (lease.status().code() != Code::kFenced) return lease;
    SleepFor(kPause, {});
  }
  return Error(Code::kFenced, "a Sakia process is still replicating. Stop every one first.");
}

Status DropLogs(const ServiceConfig& config) {
  SAKIA_ASSIGN(const auto store, config.storage.Open(/*set_up=*/true));
  SAKIA_ASSIGN(const std::vector<StreamRecord> streams, ReadStreams(*store));
  std::vector<std::unique_ptr<Lease>> leases;
  for (const StreamRecord& stream : streams) {
    SAKIA_ASSIGN(leases.emplace_back(), AwaitLease(*store, stream.id));
  }
  SAKIA_ASSIGN(const auto source, config.source.Open());
  for (const StreamRecord& stream : streams) {
    if (stream.log_name.empty()) continue;
    SAKIA_TRY(source->DropLog(stream.log_name));
    fmt::print("dropped the replication slot {}\n", stream.log_name);
  }
  return {};
}

Status Delete(const StorageConfig& storage) {
  SAKIA_TRY(storage.Delete());
  fmt::print("deleted Sakia's data from {}\n", storage.Describe());
  return {};
}

}  // namespace

Status MigrateUp(const ServiceConfig& config) {
  SAKIA_TRY(config.storage.Open(/*set_up=*/true).status());
  fmt::print("the storage in {} is up to date\n", config.storage.Describe());
  return {};
}

Status MigrateDown(const ServiceConfig& config) {
  SAKIA_ASSIGN(auto store, config.storage.Open(/*set_up=*/true));
  SAKIA_ASSIGN(const std::vector<StreamRecord> streams, ReadStreams(*store));
  store.reset();
  if (streams.empty()) return Delete(config.storage);
  return Error(Code::kInvalid,
               "the storage holds data, and there is no older format to take it to. To delete it, with its "
               "replication slots, run `sakia teardown TEARDOWN`.");
}

Status TearDown(const ServiceConfig& config) {
  SAKIA_TRY(RequireSource(config));
  // The slots go first, while their names are still stored.
  SAKIA_TRY(DropLogs(config));
  return Delete(config.storage);
}

}  // namespace sakia
