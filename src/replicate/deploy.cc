#include "replicate/deploy.h"

#include <algorithm>
#include <ranges>

#include "base/log.h"
#include "replicate/job.h"
#include "replicate/lease.h"

namespace sakia {
namespace {

// Stops the stream's job, wherever it runs, and stores what `change` makes of the record.
using Change = std::function<Result<std::vector<ConfigRecord>>(const Fence&, StreamRecord&)>;

Result<StreamRecord> Amend(Store& store, const StreamRecord& seen, const Change& change) {
  SAKIA_ASSIGN(const auto lease, Lease::Acquire(store, seen.id, Claim::kAtOnce));
  SAKIA_ASSIGN(StreamRecord stored, ReadUnchanged(store, seen));
  StreamRecord stream = stored;
  SAKIA_ASSIGN(std::vector<ConfigRecord> configs, change(lease->fence(), stream));
  SAKIA_TRY(SaveStream(store, lease->fence(), stored, stream, std::move(configs)));
  return stream;
}

Result<std::vector<ConfigRecord>> StopBuilding(const Fence& /*fence*/, StreamRecord& stream) {
  stream.building.reset();
  return std::vector<ConfigRecord>();
}

// What the definitions of a plan that `kept` lacks need of the source.
class NewDefinitions final : public Selection {
 public:
  NewDefinitions(const rules::Plan& plan, const ConfigRecord& kept) : plan_(plan), kept_(kept) {}

  bool WantsTable(const TableName& table) const override {
    return std::ranges::any_of(plan_.DefinitionsReading(table), [&](rules::DefinitionIndex index) {
      return kept_.Find(plan_.definitions()[index].fingerprint) == nullptr;
    });
  }
  bool WantsColumn(const TableName& table, std::string_view column) const override {
    return plan_.ReadsColumn(table, column);
  }
  bool WantsOnlySchema(std::string_view schema) const override { return plan_.ReadsOnlySchema(schema); }
  ValueOptions value_options() const override { return plan_.value_options(); }

 private:
  const rules::Plan& plan_;
  const ConfigRecord& kept_;
};

class Deployer {
 public:
  Deployer(Store& store, Source& source, const std::string& text, const rules::Plan& plan)
      : store_(store), source_(source), text_(text), plan_(plan) {}

  Result<StreamRecord> Run(const std::set<StreamId>& lost) {
    SAKIA_ASSIGN(const std::vector<StreamRecord> streams, ReadStreams(store_));
    const StreamRecord* serving = ServingStream(streams);
    for (const StreamRecord& stream : std::views::reverse(streams)) {
      if (!stream.newest_config()) continue;
      SAKIA_ASSIGN(const std::vector<ConfigRecord> configs, ReadConfigs(store_, stream));
      const bool usable = !lost.contains(stream.id);
      if (usable && configs.back().text == text_) return stream;
      if (&stream == serving) return usable ? Beside(stream, configs) : InNewStream();
      SAKIA_TRY(Amend(store_, stream, StopBuilding).status());
    }
    return InNewStream();
  }

 private:
  Result<StreamRecord> Beside(const StreamRecord& serving, std::span<const ConfigRecord> configs) {
    if (configs.front().text == text_) return Amend(store_, serving, StopBuilding);
    const auto kept = std::ranges::count_if(plan_.definitions(), [&](const rules::Definition& definition) {
      return configs.front().Find(definition.fingerprint) != nullptr;
    });
    SAKIA_ASSIGN(const Catalog catalog, source_.Inspect(NewDefinitions(plan_, configs.front())));
    SAKIA_TRY(catalog.Check(/*for_copying=*/true));
    if (kept == 0) return InNewStream();
    SAKIA_ASSIGN(StreamRecord stream, Build(serving, configs));
    LogInfo("deploying the sync config in stream {}, which has {} of its {} definitions already",
            Number(stream.id), kept, plan_.definitions().size());
    return stream;
  }

  Result<StreamRecord> InNewStream() {
    SAKIA_ASSIGN(const StreamId id, store_.CreateStream());
    SAKIA_ASSIGN(StreamRecord stream, Build({id}, {}));
    LogInfo("replicating the sync config as stream {}", Number(id));
    return stream;
  }

  Result<StreamRecord> Build(const StreamRecord& seen, std::span<const ConfigRecord> earlier) {
    return Amend(store_, seen,
                 [&](const Fence& fence, StreamRecord& stream) -> Result<std::vector<ConfigRecord>> {
                   SAKIA_ASSIGN(const OpId number, store_.ReserveOpIds(fence, 1));
                   stream.building = ConfigId{Number(number)};
                   if (stream.log_name.empty()) stream.log_name = source_.NewLogName(Number(stream.id));
                   return std::vector{Deployment::NewRecord(*stream.building, text_, plan_, earlier)};
                 });
  }

  Store& store_;
  Source& source_;
  const std::string& text_;
  const rules::Plan& plan_;
};

}  // namespace

Result<StreamRecord> Deploy(Store& store, Source& source, const std::string& config,
                            const std::set<StreamId>& lost) {
  SAKIA_ASSIGN(const auto plan, rules::CompilePlan(config, source.default_schema(), "the sync config"));
  return Deployer(store, source, config, *plan).Run(lost);
}

}  // namespace sakia
