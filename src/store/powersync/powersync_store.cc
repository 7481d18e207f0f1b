#include "store/powersync/powersync_store.h"

#include "store/powersync/collections.h"

namespace sakia {
namespace mongodb {
namespace {

Result<Layout> LayoutOf(Fields stream) {
  const uint64_t version = stream.Has("storage_version") ? stream.Integer("storage_version") : 1;
  if (version == 1 || version == 2) return Layout::kShared;
  if (version == 3) return Layout::kPerIndex;
  return Error(
      Code::kMisconfigured,
      "the PowerSync storage is in version {}, and this release knows only 1 to 3. Upgrade Sakia, or use "
      "that service's own `compact`.",
      version);
}

uint64_t CheckpointOf(Fields stream, Layout layout) {
  if (layout == Layout::kShared) return stream.Integer("last_checkpoint");
  for (const Fields config : stream.Children("sync_configs")) {
    if (config.Bytes("state") == "ACTIVE") return config.Integer("last_checkpoint");
  }
  return 0;
}

class PowerSyncStore final : public ForeignStore {
 public:
  PowerSyncStore(std::unique_ptr<Database> database, bool dry_run)
      : database_(std::move(database)), dry_run_(dry_run) {}

  Result<std::optional<Serving>> Latest() override {
    SAKIA_ASSIGN(const Document active, ReadStream(*database_, Document("state", "ACTIVE")));
    if (active.fields().empty()) {
      SAKIA_ASSIGN(const Document any, ReadStream(*database_, {}));
      if (!any.fields().empty()) return std::nullopt;
      return Error(
          Code::kMisconfigured,
          "the database {} has no `sync_rules`, so the PowerSync Service has not used it. Give the config "
          "file that it runs with.",
          database_->name());
    }
    SAKIA_ASSIGN(const Layout layout, LayoutOf(active.fields()));
    const OpId checkpoint{CheckpointOf(active.fields(), layout)};
    if (checkpoint == kNoOp) return std::nullopt;
    return Serving{StreamId{active.fields().Integer("_id")}, Before(checkpoint)};
  }

  Result<std::unique_ptr<ParameterIndexes>> IndexesOf(StreamId stream) override {
    SAKIA_ASSIGN(const Document stored, ReadStream(*database_, Document("_id", stream)));
    SAKIA_ASSIGN(const Layout layout, LayoutOf(stored.fields()));
    return OpenCollections(*database_, stream, layout, dry_run_);
  }

 private:
  const std::unique_ptr<Database> database_;
  const bool dry_run_;
};

}  // namespace
}  // namespace mongodb

Result<std::unique_ptr<ForeignStore>> OpenPowerSyncStore(const MongoOptions& address, bool dry_run) {
  SAKIA_ASSIGN(auto database, mongodb::Database::Make(address));
  return std::make_unique<mongodb::PowerSyncStore>(std::move(database), dry_run);
}

}  // namespace sakia
