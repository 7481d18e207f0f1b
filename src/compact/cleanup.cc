#include "compact/cleanup.h"

#include <algorithm>
#include <set>

namespace sakia {
namespace {

// What only a stream's earlier configs needed. Replication never comes back to any of it.
struct Leftovers {
  std::vector<ConfigId> configs;
  std::set<DefinitionId> definitions;
  std::vector<TableId> tables;
};

Result<Leftovers> FindLeftovers(Snapshot& snapshot, const StreamRecord& stream) {
  SAKIA_ASSIGN(const std::vector<ConfigRecord> configs, snapshot.Configs(stream.id));
  Leftovers leftovers;
  std::set<DefinitionId> live;
  for (const ConfigRecord& config : configs) {
    const bool in_use = config.id == stream.active || config.id == stream.building;
    if (!in_use) leftovers.configs.push_back(config.id);
    for (const DefinitionRecord& definition : config.definitions)
      (in_use ? live : leftovers.definitions).insert(definition.id);
  }
  if (leftovers.configs.empty()) return leftovers;

  const auto is_live = [&](DefinitionId definition) { return live.contains(definition); };
  std::erase_if(leftovers.definitions, is_live);
  SAKIA_ASSIGN(const std::vector<TableRecord> tables, snapshot.Tables(stream.id));
  for (const TableRecord& table : tables) {
    if (std::ranges::none_of(table.definitions, is_live)) leftovers.tables.push_back(table.id);
  }
  return leftovers;
}

Status Repeat(const std::function<Result<bool>()>& step, const Pace& pace) {
  for (bool done = false; !done;) {
    SAKIA_ASSIGN(done, step());
    SAKIA_TRY(pace());
  }
  return {};
}

// Configs go last, since a later run finds the rest through them.
Status Delete(Store& store, StreamId stream, const Leftovers& leftovers, const Pace& pace) {
  for (const DefinitionId definition : leftovers.definitions)
    SAKIA_TRY(Repeat([&] { return store.PurgeDefinition(stream, definition); }, pace));
  for (const TableId table : leftovers.tables)
    SAKIA_TRY(Repeat([&] { return store.PurgeTable(stream, table); }, pace));
  for (const ConfigId config : leftovers.configs) SAKIA_TRY(store.DeleteConfig(stream, config));
  return {};
}

}  // namespace

Status CleanUp(Store& store, Duration request_retention, const Pace& pace, CleanupStats& stats) {
  SAKIA_ASSIGN(auto snapshot, store.Read());
  SAKIA_ASSIGN(const std::vector<StreamRecord> streams, snapshot->Streams());
  std::vector<Leftovers> leftovers;
  for (const StreamRecord& stream : streams) {
    SAKIA_ASSIGN(leftovers.emplace_back(), FindLeftovers(*snapshot, stream));
  }
  snapshot.reset();
  for (size_t i = 0; i < streams.size(); ++i) {
    SAKIA_TRY(Delete(store, streams[i].id, leftovers[i], pace));
    stats.configs += leftovers[i].configs.size();
    if (streams[i].retired) SAKIA_TRY(store.DeleteStream(streams[i].id));
  }

  constexpr size_t kBatch = 1000;
  SAKIA_ASSIGN(const Time now, store.Now());
  while (true) {
    SAKIA_ASSIGN(const uint64_t expired, store.ExpireWriteCheckpoints(now - request_retention, kBatch));
    stats.checkpoint_requests += expired;
    if (expired < kBatch) return {};
    SAKIA_TRY(pace());
  }
}

}  // namespace sakia
