// The doorway to RocksDB: ordered keys, snapshots, and atomic durable writes of any size.
#pragma once

#include <array>
#include <atomic>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/arena.h"
#include "base/status.h"
#include "store/rocksdb/keys.h"

namespace rocksdb {
class ColumnFamilyHandle;
class DB;
class Snapshot;
}  // namespace rocksdb

namespace sakia::embedded {

// Changes to make at once, in any order. Requires: no key twice.
class Mutations {
 public:
  void Put(const Key& key, std::string_view value) { PutBorrowed(key, arena_.Copy(value)); }
  // `value` must last until the write returns.
  void PutBorrowed(const Key& key, std::string_view value) { Add(key, value, false); }
  void Delete(const Key& key) { Add(key, {}, true); }
  // Costs the same however many keys begin with `prefix`.
  void DeletePrefix(const Key& prefix) { prefixes_.push_back(prefix); }

 private:
  friend class Database;

  struct Entry {
    uint64_t rank;  // Eight bytes of the key, so that sorting seldom follows the pointer.
    std::string_view key;
    std::string_view value;
    bool deleted;
  };

  void Add(const Key& key, std::string_view value, bool deleted) {
    entries_.at(Number(key.family)).push_back({0, arena_.Copy(key.bytes), value, deleted});
    ++count_;
    bytes_ += key.bytes.size() + value.size();
  }
  void Sort();

  std::array<std::vector<Entry>, kFamilies> entries_;
  std::vector<Key> prefixes_;
  Arena arena_;
  size_t count_ = 0;
  size_t bytes_ = 0;
};

class Database;

// The database at one moment. One thread at a time.
class View {
 public:
  explicit View(Database& database);
  ~View();
  View(const View&) = delete;
  View& operator=(const View&) = delete;

  // An empty value for a key that is absent.
  Result<std::string> Get(const Key& key);
  // The keys are in one family. Once it has about `max_bytes` it gives nothing for the rest.
  Result<std::vector<std::optional<std::string>>> Get(std::span<const Key> keys, size_t max_bytes);

  // Steps through the keys that begin with a prefix. A view has one for each family, so a scan ends when the
  // next begins.
  class Scan {
   public:
    ~Scan();
    bool valid() const;
    void Next();
    // What follows the prefix.
    ByteReader key() const;
    std::string_view value() const;
    // Check it once valid() is false, which an error makes it too.
    Status status() const;

   private:
    friend class View;
    struct State;
    std::unique_ptr<State> state_;
  };

  // Starts at `from`, which begins with `prefix`.
  Scan& Seek(const Key& prefix, const Key& from);
  Scan& Seek(const Key& prefix) { return Seek(prefix, prefix); }

 private:
  Database& database_;
  const rocksdb::Snapshot* snapshot_;
  std::array<Scan, kFamilies> scans_;
};

// Safe to share between threads.
class Database {
 public:
  // Requires: this process owns `folder`.
  static Result<std::unique_ptr<Database>> Open(const std::filesystem::path& folder);
  ~Database();

  // Atomic, and durable on return.
  Status Write(Mutations& mutations);

  // Bytes in files, and in memory on their way there.
  uint64_t Size(Family family) const;

 private:
  friend class View;

  Database();
  Status WriteToLog(const Mutations& mutations);
  Status Ingest(const Mutations& mutations);
  Status Reclaim(std::span<const Key> prefixes);
  rocksdb::ColumnFamilyHandle* Handle(Family family) const { return families_[Number(family)]; }

  std::unique_ptr<rocksdb::DB> db_;
  std::vector<rocksdb::ColumnFamilyHandle*> families_;
  std::filesystem::path staging_;
  std::atomic<uint64_t> staged_files_ = 0;
};

}  // namespace sakia::embedded
