// Times compaction on embedded stores that are too large to fill through a source in reasonable time.
//
//   compaction_bench FOLDER [MILLIONS]
//
// Each store is filled through the real rules and writer, by a child process, so that the memory which that
// takes is not counted. FOLDER must not exist yet.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <stdexcept>

#include "compact/compactor.h"
#include "replicate/feed.h"
#include "store/rocksdb/embedded_store.h"
#include "sync/hub.h"

namespace sakia {
namespace {

namespace fs = std::filesystem;

constexpr const char* kConfig = R"(
config: {edition: 3}
streams:
  items: {auto_subscribe: true, query: SELECT * FROM items WHERE owner = auth.user_id()}
)";

void Require(const Status& status) {
  if (!status.ok()) throw std::runtime_error(std::string(status.message()));
}

template <typename T>
T Require(Result<T> result) {
  Require(result.status());
  return *std::move(result);
}

// Writes the table `items`, as a replication job would.
class Items {
 public:
  using Owner = std::function<std::string(uint64_t row)>;

  Items(Store& store, Owner owner)
      : owner_(std::move(owner)),
        stream_{Require(store.CreateStream())},
        writer_(store, Require(store.AcquireLease(stream_.id, std::chrono::hours(1))), {}) {
    stream_.active = ConfigId{Number(Require(writer_.ids().Next()))};
    const ConfigRecord config = Deployment::NewRecord(
        *stream_.active, kConfig, *Require(rules::CompilePlan(kConfig, "public", "config")));
    deployment_ = Require(Deployment::Load({&config, 1}, "public"));
    Require(writer_.Flush({.stream = stream_, .configs = {config}}));

    auto table = std::make_shared<SourceTable>();
    table->name = {"public", "items"};
    table->columns = {"id", "owner", "version", "title"};
    table->column_signatures = table->columns;
    feed_.emplace(*deployment_, writer_,
                  TableRecord{TableId{1}, 1, deployment_->DefinitionsReading(table->name).front()});
    feed_->Describe(table);
    feed_->BeginBackfill({});
    Require(feed_->FinishBackfill({}));
  }

  // Gives a new version to `count` rows, which `row_at` picks, and commits.
  void Write(uint64_t count, const std::function<uint64_t(uint64_t)>& row_at) {
    constexpr uint64_t kBatch = 50'000;
    for (uint64_t first = 0; first < count; first += kBatch) {
      std::vector<std::string> keys;
      for (uint64_t i = first; i < std::min(count, first + kBatch); ++i)
        keys.push_back(fmt::format("{:09}", row_at(i)));
      std::vector<RowId> ids;
      ids.reserve(keys.size());
      for (const std::string& key : keys) ids.push_back({TableId{1}, key});
      Require(writer_.Prefetch(ids));
      for (const std::string& key : keys) Put(key);
      stream_.checkpoint.op = writer_.ids().last();
      Require(writer_.Flush({.stream = stream_}));
    }
  }

 private:
  void Put(const std::string& key) {
    const std::string owner = owner_(std::stoull(key));
    std::array values = {Value::Text(key), Value::Text(owner), Value::Integer(++version_),
                         Value::Text("Follow up with the team before the review")};
    Require(feed_->Apply({.kind = LogEvent::Kind::kInsert, .row = {key, values}}, false));
  }

  const Owner owner_;
  StreamRecord stream_;
  Writer writer_;
  std::unique_ptr<Deployment> deployment_;
  std::optional<Feed> feed_;
  int64_t version_ = 0;
};

double Seconds(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void Report(std::string_view name, double value) { fmt::print("{}: {:.3g}\n", name, value); }

CompactionReport Compact(Store& store) {
  Compactor compactor(store, {}, {}, Compactor::Mode::kOnce, SystemClock());
  Require(compactor.Wait(std::chrono::hours(1), {}).value());
  return compactor.report();
}

// Returns the child's peak memory, in MiB.
double InChild(const fs::path& folder, const std::function<void(Store&)>& work) {
  std::ignore = std::fflush(stdout);
  if (fork() == 0) {
    work(*Require(OpenEmbeddedStore(folder, SystemClock())));
    std::ignore = std::fflush(stdout);
    _exit(0);
  }
  int status = 0;
  rusage usage{};
  if (wait3(&status, 0, &usage) < 0 || status != 0) throw std::runtime_error("a step failed");
  return static_cast<double>(usage.ru_maxrss) / 1024;
}

void FewChangesAmongManyBuckets(const fs::path& folder, uint64_t buckets) {
  constexpr uint64_t kChanges = 1000;
  InChild(folder, [&](Store& store) {
    Items items(store, [](uint64_t row) { return std::to_string(row); });
    items.Write(buckets, std::identity());
    Compact(store);
    items.Write(kChanges, [&](uint64_t i) { return i * (buckets / kChanges); });
  });
  InChild(folder, [&](Store& store) {
    Report("few_changes_s", Seconds([&] { SAKIA_CHECK(Compact(store).buckets.rows_dropped == kChanges); }));
  });
}

void OneHugeBucket(const fs::path& folder, uint64_t ops) {
  InChild(folder, [&](Store& store) {
    Items items(store, [](uint64_t) { return "everyone"; });
    items.Write(ops / 2, std::identity());
    items.Write(ops / 2, [&](uint64_t i) { return 1 + (2 * i % (ops / 2 - 2)); });  // The odd rows, twice.
  });
  Report("huge_bucket_peak_mib", InChild(folder, [&](Store& store) {
           Report("huge_bucket_s",
                  Seconds([&] { SAKIA_CHECK(Compact(store).buckets.rows_dropped == ops / 2); }));
         }));
}

// The median of many first syncs, each through a new hub so that nothing encoded is reused.
double DownloadMilliseconds(Store& store, const std::string& user) {
  std::vector<double> times(501);
  for (double& time : times) {
    Hub hub(store, {"public"});
    Require(hub.Refresh());
    time = 1000 * Seconds([&] {
             Session session(hub, {{.user_id = user}}, [] {});
             for (std::vector<Line> lines; Require(session.Next(lines)) == Session::Step::kMore;)
               lines.clear();
           });
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

void LongHistoryBehindOneOldRow(const fs::path& folder, uint64_t updates) {
  static constexpr uint64_t kRows = 101;
  InChild(folder, [&](Store& store) {
    Items items(store, [](uint64_t row) { return row < kRows ? "worn" : "fresh"; });
    items.Write(2 * kRows, std::identity());
    items.Write(updates, [](uint64_t i) { return 1 + (i % (kRows - 1)); });
    Compact(store);
  });
  InChild(folder, [&](Store& store) {
    Report("fresh_download_ms", DownloadMilliseconds(store, "fresh"));
    Report("worn_download_ms", DownloadMilliseconds(store, "worn"));
  });
}

}  // namespace
}  // namespace sakia

// NOLINTNEXTLINE(bugprone-exception-escape): a failure should abort, with its message.
int main(int argc, char** argv) {
  if (argc < 2 || !std::filesystem::create_directory(argv[1])) {
    std::ignore = std::fputs("usage: compaction_bench NEW_FOLDER [MILLIONS]\n", stderr);
    return 2;
  }
  const std::filesystem::path folder = argv[1];
  const auto size = static_cast<uint64_t>(1e6 * (argc > 2 ? std::stod(argv[2]) : 10));
  sakia::LongHistoryBehindOneOldRow(folder / "history", size / 10);
  sakia::OneHugeBucket(folder / "bucket", size);
  sakia::FewChangesAmongManyBuckets(folder / "buckets", size);
  std::filesystem::remove_all(folder);
}
