#include "testing/stores.h"

#include <sstream>

#include "base/random.h"
#include "postgres/connection.h"
#include "postgres/test_server.h"
#include "store/mongodb/mongodb_store.h"
#include "store/postgres/postgres_store.h"
#include "store/rocksdb/embedded_store.h"
#include "store/s3/offloading_store.h"
#include "testing/memory_store.h"

namespace sakia {

namespace {

std::string Variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): no test sets variables.
  return value != nullptr ? value : "";
}

Status RunAsSuperuser(const std::string& sql) {
  SAKIA_ASSIGN(const auto connection, postgres::Connection::Open(postgres::OptionsFromEnvironment(),
                                                                 postgres::Purpose::kQueries, {}));
  return connection->Execute(sql);
}

}  // namespace

MongoOptions TestMongoDatabase(const std::string& name) {
  return {
      .uri = Variable("SAKIA_TEST_MONGODB"), .database = name, .bulk_read_preference = "secondaryPreferred"};
}

S3Options TestObjectStorage() {
  S3Options options{.bucket = "sakia",
                    .prefix = fmt::format("tests & more/{:x}", RandomNumber()),
                    .inline_threshold_bytes = 0};
  std::istringstream(Variable("SAKIA_TEST_S3")) >> options.endpoint >> options.access_key_id >>
      options.secret_access_key;
  return options;
}

uint64_t SeedCount(std::string_view kind, uint64_t in_memory) {
  const std::string effort = Variable("SAKIA_TEST_EFFORT");
  const uint64_t usual = kind == "memory" ? in_memory : 1 + (in_memory / (kind == "embedded" ? 20 : 60));
  return usual * (effort.empty() ? 1 : std::stoull(effort));
}

std::vector<std::string> SharedStoreKinds() {
  if (Variable("SAKIA_TEST_MONGODB").empty()) return {"postgresql"};
  return {"postgresql", "mongodb"};
}

std::vector<std::string> AllStoreKinds() {
  std::vector<std::string> kinds = SharedStoreKinds();
  kinds.insert(kinds.begin(), {"memory", "embedded"});
  return kinds;
}

std::vector<std::string> StoreKindsWithS3() {
  std::vector<std::string> kinds = AllStoreKinds();
  if (Variable("SAKIA_TEST_S3").empty()) return kinds;
  for (const std::string& kind : SharedStoreKinds()) kinds.push_back(kind + "_s3");
  return kinds;
}

ScratchFolder::ScratchFolder()
    : path_(std::filesystem::temp_directory_path() / fmt::format("sakia-test-{:x}", RandomNumber())) {}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

TestStore::TestStore(const std::string& kind)
    : kind_(kind.substr(0, kind.find('_'))), database_(fmt::format("store_{:x}", RandomNumber())) {
  if (kind_ == "memory") {
    store = MakeMemoryStore(clock);
  } else if (kind_ == "embedded") {
    store = Must(OpenEmbeddedStore(folder.path(), clock));
  } else {
    if (kind_ == "postgresql") Must(RunAsSuperuser("CREATE DATABASE " + database_));
    store = OpenAgain();
  }
  if (kind != kind_) store = Must(OffloadToS3(std::move(store), TestObjectStorage()));
}

TestStore::~TestStore() {
  store.reset();
  if (kind_ == "postgresql") {
    EXPECT_OK(RunAsSuperuser(fmt::format("DROP DATABASE {} WITH (FORCE)", database_)));
  } else if (kind_ == "mongodb") {
    EXPECT_OK(DeleteMongoStore(TestMongoDatabase(database_)));
  }
}

std::unique_ptr<Store> TestStore::OpenAgain() const {
  if (kind_ == "mongodb") return Must(OpenMongoStore(TestMongoDatabase(database_), {.clock = &clock}));
  PostgresOptions address = postgres::OptionsFromEnvironment();
  address.database = database_;
  return Must(OpenPostgresStore(address, {.clock = &clock}));
}

}  // namespace sakia
