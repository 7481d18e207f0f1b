#include "store/rocksdb/database.h"

#include <rocksdb/cache.h>
#include <rocksdb/db.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/sst_file_writer.h>
#include <rocksdb/table.h>
#include <rocksdb/utilities/table_properties_collectors.h>
#include <rocksdb/write_batch.h>

#include <algorithm>
#include <numeric>

namespace sakia::embedded {
namespace {

constexpr size_t kMiB = size_t{1} << 20;

// Past either of these, writing table files directly beats writing a log, a memtable and then the files.
constexpr size_t kIngestFromBytes = 4 * kMiB;
constexpr size_t kIngestFromCount = 30'000;

Status FromRocks(const rocksdb::Status& status) {
  if (status.ok()) return {};
  if (status.IsCorruption()) {
    return Error(Code::kCorrupt, "the data folder is damaged ({}). Delete it to replicate afresh.",
                 status.ToString());
  }
  return Error(Code::kUnavailable, "the data folder cannot be used ({}).{}", status.ToString(),
               status.IsNoSpace() ? " Free some space on its disk." : "");
}

rocksdb::DBOptions DatabaseOptions() {
  rocksdb::DBOptions options;
  options.create_if_missing = true;
  options.create_missing_column_families = true;
  options.db_write_buffer_size = 48 * kMiB;
  options.max_total_wal_size = 32 * kMiB;  // Bounds the replay after a crash.
  options.max_manifest_file_size = 16 * kMiB;
  options.max_background_jobs = 3;
  // Merging files can wait for a free core. If it falls far behind, writes slow down and so free one.
  options.env->LowerThreadPoolCPUPriority(rocksdb::Env::LOW, rocksdb::CpuPriority::kLow)
      .PermitUncheckedError();
  options.max_file_opening_threads = 1;
  options.bytes_per_sync = kMiB;  // Or a commit's sync may queue behind a whole table file.
  options.info_log_level = rocksdb::InfoLogLevel::WARN_LEVEL;
  options.keep_log_file_num = 3;
  options.max_log_file_size = 4 * kMiB;
  options.stats_dump_period_sec = 0;
  options.stats_persist_period_sec = 0;
  return options;
}

rocksdb::ColumnFamilyOptions FamilyOptions(Family family, const std::shared_ptr<rocksdb::Cache>& cache) {
  rocksdb::BlockBasedTableOptions table;
  table.checksum = rocksdb::kXXH3;  // Debian's build has no hardware CRC32.
  table.block_cache = cache;
  // Indexes and filters are paged through the cache, so that memory does not grow with the store.
  table.cache_index_and_filter_blocks = true;
  table.index_type = rocksdb::BlockBasedTableOptions::kTwoLevelIndexSearch;
  if (family == Family::kRows || family == Family::kHeads) {
    table.filter_policy.reset(rocksdb::NewBloomFilterPolicy(10));
    table.partition_filters = true;
    table.pin_l0_filter_and_index_blocks_in_cache = true;  // A point read consults every one of these files.
  }

  rocksdb::ColumnFamilyOptions options;
  options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
  options.compression = family == Family::kChunks ? rocksdb::kNoCompression : rocksdb::kLZ4Compression;
  options.write_buffer_size = 16 * kMiB;
  options.level_compaction_dynamic_level_bytes = true;
  // Each commit of a backfill adds a file that overlaps all the others. Merging many at a time saves most of
  // the rewriting. A point read skips them by their filters, but a scan seeks in each.
  options.level0_file_num_compaction_trigger = family == Family::kRows ? 24 : 12;
  options.level0_slowdown_writes_trigger = 40;
  options.level0_stop_writes_trigger = 64;
  // Scans must not wade through deleted queue and index entries, and deleted rows must leave the disk.
  options.table_properties_collector_factories.push_back(rocksdb::NewCompactOnDeletionCollectorFactory(
      /*sliding_window_size=*/16384, /*deletion_trigger=*/8192));
  options.ttl = std::chrono::seconds(std::chrono::days(1)).count();
  return options;
}

}  // namespace

void Mutations::Sort() {
  for (std::vector<Entry>& entries : entries_) {
    if (entries.empty()) continue;
    std::string_view shared = entries[0].key;
    for (const Entry& entry : entries) {
      if (entry.key.starts_with(shared)) continue;
      shared = shared.substr(0, std::ranges::mismatch(shared, entry.key).in1 - shared.begin());
    }
    for (Entry& entry : entries) {
      std::array<char, sizeof entry.rank> padded{};
      entry.key.copy(padded.data(), padded.size(), shared.size());
      entry.rank = ByteReader({padded.data(), padded.size()}).Fixed<uint64_t>();
    }
    const auto in_order = [](const Entry& a, const Entry& b) {
      return a.rank != b.rank ? a.rank < b.rank : a.key < b.key;
    };
    if (!std::ranges::is_sorted(entries, in_order)) std::ranges::sort(entries, in_order);
  }
}

struct View::Scan::State {
  size_t prefix_size = 0;
  std::string end;
  rocksdb::Slice bound;  // The iterator reads this at each seek.
  std::unique_ptr<rocksdb::Iterator> iterator;
};

View::Scan::~Scan() = default;
bool View::Scan::valid() const { return state_->iterator->Valid(); }
void View::Scan::Next() { state_->iterator->Next(); }
ByteReader View::Scan::key() const {
  return ByteReader(state_->iterator->key().ToStringView().substr(state_->prefix_size));
}
std::string_view View::Scan::value() const { return state_->iterator->value().ToStringView(); }
Status View::Scan::status() const { return FromRocks(state_->iterator->status()); }

View::View(Database& database) : database_(database), snapshot_(database.db_->GetSnapshot()) {}

View::~View() {
  for (Scan& scan : scans_) scan.state_.reset();
  database_.db_->ReleaseSnapshot(snapshot_);
}

Result<std::string> View::Get(const Key& key) {
  rocksdb::ReadOptions options;
  options.snapshot = snapshot_;
  std::string value;
  const rocksdb::Status status = database_.db_->Get(options, database_.Handle(key.family), key.bytes, &value);
  if (!status.IsNotFound()) SAKIA_TRY(FromRocks(status));
  return value;
}

Result<std::vector<std::optional<std::string>>> View::Get(std::span<const Key> keys, size_t max_bytes) {
  std::vector<std::optional<std::string>> values(keys.size());

  // In key order, neighbours share their blocks.
  std::vector<size_t> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return std::string_view(keys[i].bytes); });

  rocksdb::ReadOptions options;
  options.snapshot = snapshot_;
  constexpr size_t kAtOnce = 32;  // Each value pins its block until it is copied.
  for (size_t first = 0, bytes = 0; first < keys.size() && bytes < max_bytes; first += kAtOnce) {
    const size_t count = std::min(kAtOnce, keys.size() - first);
    std::array<rocksdb::Slice, kAtOnce> slices;
    std::vector<rocksdb::PinnableSlice> found(count);
    std::array<rocksdb::Status, kAtOnce> statuses;
    for (size_t i = 0; i < count; ++i) slices.at(i) = keys[order[first + i]].bytes;
    database_.db_->MultiGet(options, database_.Handle(keys[0].family), count, slices.data(), found.data(),
                            statuses.data(), /*sorted_input=*/true);
    for (size_t i = 0; i < count; ++i) {
      if (!statuses.at(i).IsNotFound()) SAKIA_TRY(FromRocks(statuses.at(i)));
      bytes += found[i].size();
      values[order[first + i]] = found[i].ToStringView();
    }
  }
  return values;
}

View::Scan& View::Seek(const Key& prefix, const Key& from) {
  Scan& scan = scans_.at(Number(prefix.family));
  if (!scan.state_) scan.state_ = std::make_unique<Scan::State>();
  Scan::State& state = *scan.state_;
  state.prefix_size = prefix.bytes.size();
  state.end = prefix.End();
  state.bound = state.end;
  if (!state.iterator) {
    rocksdb::ReadOptions options;
    options.snapshot = snapshot_;
    options.iterate_upper_bound = &state.bound;
    state.iterator.reset(database_.db_->NewIterator(options, database_.Handle(prefix.family)));
  }
  state.iterator->Seek(from.bytes);
  return scan;
}

Database::Database() = default;

Database::~Database() {
  for (rocksdb::ColumnFamilyHandle* family : families_)
    db_->DestroyColumnFamilyHandle(family).PermitUncheckedError();
}

Result<std::unique_ptr<Database>> Database::Open(const std::filesystem::path& folder) {
  std::unique_ptr<Database> database(new Database());
  database->staging_ = folder / "staging";
  std::error_code error;
  std::filesystem::remove_all(database->staging_, error);
  std::filesystem::create_directory(database->staging_, error);
  if (error) return FromRocks(rocksdb::Status::IOError(error.message()));

  constexpr std::array<const char*, kFamilies> kNames = {"default", "heads", "rows", "chunks", "parameters"};
  const std::shared_ptr<rocksdb::Cache> cache = rocksdb::NewLRUCache(32 * kMiB, /*num_shard_bits=*/3);
  std::vector<rocksdb::ColumnFamilyDescriptor> families;
  families.reserve(kFamilies);
  for (size_t i = 0; i < kFamilies; ++i) {
    families.emplace_back(kNames.at(i), FamilyOptions(static_cast<Family>(i), cache));
  }
  rocksdb::DB* db = nullptr;
  SAKIA_TRY(FromRocks(
      rocksdb::DB::Open(DatabaseOptions(), folder / "rocksdb", families, &database->families_, &db)));
  database->db_.reset(db);
  return database;
}

uint64_t Database::Size(Family family) const {
  uint64_t in_files = 0;
  uint64_t in_memory = 0;
  db_->GetIntProperty(Handle(family), rocksdb::DB::Properties::kLiveSstFilesSize, &in_files);
  db_->GetIntProperty(Handle(family), rocksdb::DB::Properties::kCurSizeAllMemTables, &in_memory);
  return in_files + in_memory;
}

Status Database::Write(Mutations& mutations) {
  if (mutations.count_ == 0 && mutations.prefixes_.empty()) return {};
  mutations.Sort();
  const bool large = mutations.bytes_ >= kIngestFromBytes || mutations.count_ >= kIngestFromCount;
  if (large && mutations.prefixes_.empty()) return Ingest(mutations);
  SAKIA_TRY(WriteToLog(mutations));
  return Reclaim(mutations.prefixes_);
}

Status Database::WriteToLog(const Mutations& mutations) {
  constexpr size_t kBytesPerEntry = 16;
  rocksdb::WriteBatch batch(mutations.bytes_ + (kBytesPerEntry * (mutations.count_ + 1)));
  for (const Key& prefix : mutations.prefixes_) {
    SAKIA_TRY(FromRocks(batch.DeleteRange(Handle(prefix.family), prefix.bytes, prefix.End())));
  }
  for (size_t i = 0; i < kFamilies; ++i) {
    for (const Mutations::Entry& entry : mutations.entries_.at(i)) {
      SAKIA_TRY(FromRocks(entry.deleted ? batch.Delete(families_[i], entry.key)
                                        : batch.Put(families_[i], entry.key, entry.value)));
    }
  }
  rocksdb::WriteOptions options;
  options.sync = true;
  return FromRocks(db_->Write(options, &batch));
}

// One synced file for each family, all of which join the database in a single manifest record.
Status Database::Ingest(const Mutations& mutations) {
  std::vector<rocksdb::IngestExternalFileArg> files;
  const auto stage = [&](size_t family) -> Status {
    rocksdb::IngestExternalFileArg& file = files.emplace_back();
    file.column_family = families_[family];
    file.external_files = {staging_ / fmt::format("{}.sst", ++staged_files_)};
    file.options.move_files = true;
    file.options.write_global_seqno = false;

    rocksdb::SstFileWriter writer({}, db_->GetOptions(families_[family]), families_[family],
                                  /*invalidate_page_cache=*/false);
    SAKIA_TRY(FromRocks(writer.Open(file.external_files[0])));
    for (const Mutations::Entry& entry : mutations.entries_.at(family)) {
      SAKIA_TRY(FromRocks(entry.deleted ? writer.Delete(entry.key) : writer.Put(entry.key, entry.value)));
    }
    return FromRocks(writer.Finish());
  };

  Status status;
  for (size_t family = 0; family < kFamilies && status.ok(); ++family) {
    if (!mutations.entries_.at(family).empty()) status = stage(family);
  }
  if (status.ok()) {
    // With no snapshot open, RocksDB dates a file that overlaps nothing to the beginning of time, and a
    // reader arriving just then would see it without the others.
    const View snapshot(*this);
    status = FromRocks(db_->IngestExternalFiles(files));
  }
  std::error_code ignored;
  for (const auto& file : files) std::filesystem::remove(file.external_files[0], ignored);
  return status;
}

// A range deletion frees nothing until a compaction meets it, which a quiet database might never have.
Status Database::Reclaim(std::span<const Key> prefixes) {
  if (prefixes.empty()) return {};
  SAKIA_TRY(FromRocks(db_->Flush({}, families_)));
  for (const Key& prefix : prefixes) {
    const std::string end = prefix.End();
    const rocksdb::Slice first(prefix.bytes);
    const rocksdb::Slice last(end);
    SAKIA_TRY(FromRocks(db_->SuggestCompactRange(Handle(prefix.family), &first, &last)));
  }
  return {};
}

}  // namespace sakia::embedded
