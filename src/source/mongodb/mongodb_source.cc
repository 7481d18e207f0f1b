#include "source/mongodb/mongodb_source.h"

#include "source/mongodb/catalog.h"
#include "source/mongodb/change_log.h"
#include "source/mongodb/collection_copy.h"
#include "source/mongodb/preparation.h"

namespace sakia {
namespace mongodb {
namespace {

// What a source and its sessions share.
struct Shared {
  Result<Position> Head() const {
    SAKIA_ASSIGN(const auto session, Session::Start(*database));
    SAKIA_ASSIGN(const uint64_t time, LatestTime(*session));
    return PositionAfter(time);
  }

  Status Mark() const {
    SAKIA_ASSIGN(const auto session, Session::Start(*database));
    return WriteMark(*session);
  }

  Status Check() const {
    SAKIA_ASSIGN(const auto missing, FindMissingSteps(*database, options.post_images));
    return Preparation::Require(missing);
  }

  MongoSourceOptions options;
  std::unique_ptr<Database> database;
  std::atomic<int> timeouts = 0;
};

class MongoSession final : public SourceSession {
 public:
  MongoSession(std::shared_ptr<Shared> shared, const Selection& selection, std::stop_token stop)
      : shared_(std::move(shared)),
        selection_(selection),
        stop_(std::move(stop)),
        catalog_(*shared_->database, selection, shared_->options.post_images, /*may_configure=*/true) {}

  Result<Position> CreateLog(std::string_view /*name*/) override { return shared_->Head(); }

  Result<std::unique_ptr<LogReader>> OpenLog(std::string_view /*name*/, std::string_view identity,
                                             const Position& position) override {
    SAKIA_ASSIGN(const std::string now, Identity());
    if (now != identity)
      return Error(Code::kLost,
                   "the MongoDB source is now another database than the one that was replicated");
    SAKIA_ASSIGN(auto feed, ChangeFeed::Open(shared_->options, selection_, position, shared_->timeouts));
    return ReadChanges(std::move(feed), position, selection_, stop_);
  }

  // The UUID of the marks' collection, which a drop or a restore from a dump changes.
  Result<std::string> Identity() override {
    SAKIA_ASSIGN(const auto session, Session::Start(*shared_->database));
    // Without post-images, the official service might drop it to make it again. If this fails, the mark will
    // do.
    std::ignore = session->Run(
        Document("create", Text{kMarks}, "changeStreamPreAndPostImages", Document("enabled", true)));
    SAKIA_TRY(WriteMark(*session));
    SAKIA_ASSIGN(const std::vector<Listed> collections,
                 ListCollections(*shared_->database, /*only_default=*/true));
    for (const Listed& collection : collections) {
      if (collection.name.name == kMarks) return collection.uuid;
    }
    return Error(Code::kUnavailable, "{} was dropped just now", kMarks);
  }

  Result<Catalog> ReadCatalog() override {
    SAKIA_ASSIGN(Catalog catalog, catalog_.Read());
    SAKIA_TRY(catalog.Check(/*for_copying=*/false));
    return catalog;
  }

  Result<std::unique_ptr<TableCopy>> OpenCopy(const SourceTablePtr& table, std::string_view cursor,
                                              std::stop_token stop) override {
    return OpenCollectionCopy(*shared_->database, selection_, table, cursor, {stop_, stop});
  }

 private:
  const std::shared_ptr<Shared> shared_;
  const Selection& selection_;
  const std::stop_token stop_;
  CatalogReader catalog_;
};

class MongoSource final : public Source {
 public:
  MongoSource(MongoSourceOptions options, std::unique_ptr<Database> database)
      : shared_(new Shared{std::move(options), std::move(database)}) {}

  std::string default_schema() const override { return shared_->database->name(); }

  Result<std::unique_ptr<SourceSession>> Connect(const Selection& selection, std::stop_token stop) override {
    SAKIA_TRY(shared_->Check());
    return std::make_unique<MongoSession>(shared_, selection, std::move(stop));
  }

  Result<Catalog> Inspect(const Selection& selection) override {
    SAKIA_TRY(shared_->Check());
    return CatalogReader(*shared_->database, selection, shared_->options.post_images, /*may_configure=*/false)
        .Read();
  }

  Result<Position> Head() override { return shared_->Head(); }
  Status Mark() override { return shared_->Mark(); }

 private:
  const std::shared_ptr<Shared> shared_;
};

}  // namespace
}  // namespace mongodb

Result<std::unique_ptr<Source>> MakeMongoSource(const MongoSourceOptions& options) {
  SAKIA_ASSIGN(auto database, mongodb::Database::Make(mongodb::AsSource(options.address)));
  return std::make_unique<mongodb::MongoSource>(options, std::move(database));
}

}  // namespace sakia
