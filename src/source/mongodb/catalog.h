// Which collections there are.
#pragma once

#include <map>

#include "mongodb/driver.h"
#include "source/mongodb/mongodb_source.h"

namespace sakia::mongodb {

struct Listed {
  TableName name;
  bool is_plain = false;  // Neither a view nor a time series.
  bool has_post_images = false;
  std::string uuid;
};

// In order of name, and without MongoDB's own. With `only_default`, of that database alone.
Result<std::vector<Listed>> ListCollections(Database& database, bool only_default);

// Whether a sync service keeps its own data there.
bool IsInternal(std::string_view collection);

// One thread at a time. The references must outlive it.
class CatalogReader {
 public:
  // With `may_configure` it turns post-images on, if the options say so.
  CatalogReader(Database& database, const Selection& selection, MongoSourceOptions::PostImages post_images,
                bool may_configure)
      : database_(database),
        selection_(selection),
        post_images_(post_images),
        may_configure_(may_configure) {}

  Result<Catalog> Read();

 private:
  Status SeeToPostImages(Session& session, const TableName& name, Catalog& catalog) const;
  uint64_t SizeOf(Session& session, const Listed& collection);

  Database& database_;
  const Selection& selection_;
  const MongoSourceOptions::PostImages post_images_;
  const bool may_configure_;
  std::map<std::string, uint64_t> sizes_;  // By UUID.
};

}  // namespace sakia::mongodb
