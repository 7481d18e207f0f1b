#include <algorithm>

#include "source/mongodb/catalog.h"
#include "source/mongodb/mongodb_source.h"
#include "source/mongodb/oplog.h"
#include "source/mongodb/preparation.h"
#include "source/mongodb/values.h"

namespace sakia {
namespace mongodb {
namespace {

// Its columns are the fields of its first few documents.
Result<TableSchema> Sample(Session& session, const TableName& name) {
  constexpr int kDocuments = 50;
  constexpr size_t kMostColumns = 1000;
  TableSchema table{name};
  Document command = Find(name.name, {});
  SAKIA_TRY(session.Each(command.Add("limit", kDocuments), [&](Fields document) {
    for (const auto& [field, type, value_type] : SampleFields(document)) {
      if (table.columns.size() < kMostColumns &&
          std::ranges::count(table.columns, field, &TableSchema::Column::name) == 0)
        table.columns.push_back({field, type, type, value_type});
    }
    return true;
  }));
  return table;
}

class MongoConsole final : public SourceConsole {
 public:
  MongoConsole(std::unique_ptr<Database> database, MongoSourceOptions::PostImages post_images)
      : database_(std::move(database)), post_images_(post_images) {}

  std::string Address() const override { return database_->address(); }

  std::string Format(const Position& position) const override {
    return fmt::format("{}:{}", TimeOf(position) >> 32, static_cast<uint32_t>(TimeOf(position)));
  }

  Result<LogSurvey> SurveyLogs(std::span<const std::string> /*ours*/,
                               const std::stop_token& /*stop*/) override {
    SAKIA_ASSIGN(const auto session, Session::Start(*database_));
    SAKIA_ASSIGN(const uint64_t time, LatestTime(*session));
    return LogSurvey{PositionAfter(time)};
  }

  Result<std::vector<TableSchema>> Schema(const std::stop_token& stop) override {
    SAKIA_ASSIGN(const std::vector<Listed> collections, ListCollections(*database_, /*only_default=*/true));
    SAKIA_ASSIGN(const auto session, Session::Start(*database_));
    std::vector<TableSchema> tables;
    for (const Listed& collection : collections) {
      if (stop.stop_requested()) return Error(Code::kCancelled, "stopped");
      if (!collection.is_plain || IsInternal(collection.name.name)) continue;
      SAKIA_ASSIGN(tables.emplace_back(), Sample(*session, collection.name));
    }
    return tables;
  }

  Result<Preparation> Prepare(const std::stop_token& stop) override {
    Preparation preparation;
    SAKIA_ASSIGN(preparation.missing, FindMissingSteps(*database_, post_images_));
    Result<std::vector<TableSchema>> tables = Schema(stop);
    if (preparation.missing.empty()) SAKIA_TRY(tables.status());
    if (tables.ok()) preparation.tables = *std::move(tables);
    return preparation;
  }

  Result<QueryResult> Execute(const std::string& /*query*/,
                              std::span<const std::optional<std::string>> /*arguments*/,
                              const std::stop_token& /*stop*/) override {
    return Error(Code::kInvalid, "MongoDB takes no SQL");
  }

 private:
  const std::unique_ptr<Database> database_;
  const MongoSourceOptions::PostImages post_images_;
};

}  // namespace
}  // namespace mongodb

Result<std::unique_ptr<SourceConsole>> MakeMongoConsole(const MongoSourceOptions& options) {
  SAKIA_ASSIGN(auto database, mongodb::Database::Make(mongodb::AsSource(options.address)));
  return std::make_unique<mongodb::MongoConsole>(std::move(database), options.post_images);
}

}  // namespace sakia
