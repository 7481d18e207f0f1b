#include "source/mongodb/catalog.h"

#include <algorithm>

#include "base/json_writer.h"
#include "source/log_support.h"
#include "source/mongodb/oplog.h"

namespace sakia::mongodb {
namespace {

using PostImages = MongoSourceOptions::PostImages;
using Kind = Catalog::Problem::Kind;

Result<std::vector<std::string>> ListDatabases(Session& session) {
  SAKIA_ASSIGN(const Document reply,
               session.Run(Document("listDatabases", 1, "nameOnly", true, "authorizedDatabases", true),
                           /*as_admin=*/true));
  std::vector<std::string> names;
  for (const Fields database : reply.fields().Children("databases")) {
    const std::string_view name = database.Bytes("name");
    if (name != "admin" && name != "config" && name != "local") names.emplace_back(name);
  }
  return names;
}

}  // namespace

Result<std::vector<Listed>> ListCollections(Database& database, bool only_default) {
  SAKIA_ASSIGN(const auto session, Session::Start(database));
  std::vector<std::string> databases = {database.name()};
  if (!only_default) {
    SAKIA_ASSIGN(databases, ListDatabases(*session));
  }
  std::vector<Listed> collections;
  for (const std::string& name : databases) {
    session->Use(name);
    SAKIA_TRY(session->Each(Document("listCollections", 1), [&](Fields entry) {
      if (entry.Bytes("name").starts_with("system.")) return true;
      collections.push_back({{name, std::string(entry.Bytes("name"))},
                             entry.Bytes("type") == "collection",
                             entry.Integer("options.changeStreamPreAndPostImages.enabled") != 0,
                             Hex(entry.Bytes("info.uuid"))});
      return true;
    }));
  }
  std::ranges::sort(collections, {}, &Listed::name);
  return collections;
}

bool IsInternal(std::string_view collection) {
  return collection == kMarks || collection.starts_with("sakia_");
}

Result<Catalog> CatalogReader::Read() {
  SAKIA_ASSIGN(const std::vector<Listed> collections,
               ListCollections(database_, selection_.WantsOnlySchema(database_.name())));
  SAKIA_ASSIGN(const auto session, Session::Start(database_));
  const ValueOptions options = selection_.value_options();
  Catalog catalog;
  for (const Listed& collection : collections) {
    const TableName& name = collection.name;
    if (name.name == kMarks || !selection_.WantsTable(name)) continue;
    if (!collection.is_plain || IsInternal(name.name)) {
      catalog.problems.push_back(
          {name, Kind::kLeftOut,
           fmt::format("{}.{} is left out: {}", name.schema, name.name,
                       collection.is_plain ? "names that begin so are kept for Sakia's storage"
                                           : "views and time series have no change events")});
      continue;
    }
    session->Use(name.schema);
    if (!collection.has_post_images) SAKIA_TRY(SeeToPostImages(*session, name, catalog));
    const auto table = std::make_shared<SourceTable>();
    table->id = IdOfName(name.schema, name.name);
    table->name = name;
    table->whole_rows = true;
    table->signature =
        fmt::format("{} {} {}", collection.uuid, options.iso_timestamps, options.max_fraction_digits);
    table->key_columns = {"_id"};
    table->estimated_bytes = SizeOf(*session, collection);
    catalog.tables.push_back(table);
  }
  return catalog;
}

Status CatalogReader::SeeToPostImages(Session& session, const TableName& name, Catalog& catalog) const {
  constexpr uint32_t kNamespaceNotFound = 26;
  if (post_images_ == PostImages::kReadOnly) {
    catalog.problems.push_back(
        {name, Kind::kUnsafe,
         fmt::format("{}.{} has no post-images, which `post_images: read_only` requires (PSYNC_S1343). Run "
                     "db.runCommand({{collMod: {}, changeStreamPreAndPostImages: {{enabled: true}}}})",
                     name.schema, name.name, JsonString(name.name))});
  }
  if (post_images_ != PostImages::kAutoConfigure || !may_configure_) return {};
  const Status status = session
                            .Write(Document("collMod", Text{name.name}, "changeStreamPreAndPostImages",
                                            Document("enabled", true)))
                            .status();
  return session.error_code() == kNamespaceNotFound ? Status() : status;
}

// It only serves progress reports, so a failure does not matter.
uint64_t CatalogReader::SizeOf(Session& session, const Listed& collection) {
  const auto [size, is_new] = sizes_.try_emplace(collection.uuid);
  if (!is_new) return size->second;
  const Result<Document> stats = session.Run(Document("collStats", Text{collection.name.name}));
  return size->second = stats.ok() ? stats->fields().Integer("size") : 0;
}

}  // namespace sakia::mongodb
