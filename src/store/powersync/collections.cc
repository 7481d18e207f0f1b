#include "store/powersync/collections.h"

#include <boost/unordered/unordered_flat_map.hpp>
#include <boost/unordered/unordered_flat_set.hpp>

#include <algorithm>

#include "base/parallel.h"

namespace sakia::mongodb {
namespace {

constexpr const char* kStreams = "sync_rules";
constexpr const char* kPosition = "parameter_compaction.compacted_before";
constexpr const char* kFence = "parameter_compaction.checkpoint_changes_invalid_before";

constexpr size_t kRowsPerSearch = 500;
constexpr size_t kMostFound = 50'000;
// Deleting is most of the server's work, and one command uses one core.
constexpr size_t kDeleters = 4;
constexpr size_t kIdsPerDelete = 1000;

ParameterId IdOf(PartitionId partition, Fields entry) {
  return {LookupId::Of(DefinitionId{Number(partition)}, entry.Bytes("lookup")),
          SecureDigest(entry.Child("key").bson()), OpId{entry.Integer("_id")}};
}

// These entries do not say whether they supersede another. But where a pass began before the first entry, one
// whose pair it has not met supersedes none, and that saves the search. A false match only costs a search.
class MetPairs {
 public:
  // Whether it may have been added before.
  bool Add(const ParameterId& id) {
    bits_.resize(kBits);
    const size_t bit = (hash_value(id.lookup) ^ id.row.high) % kBits;
    const bool met = bits_[bit];
    bits_[bit] = true;
    return met;
  }

 private:
  static constexpr size_t kBits = size_t{1} << 27;

  std::vector<bool> bits_;
};

class Collections final : public ParameterIndexes {
 public:
  Collections(Database& database, StreamId stream, Layout layout, bool dry_run)
      : database_(database), stream_(stream), shared_(layout == Layout::kShared), dry_run_(dry_run) {}

  Result<std::optional<StreamUpkeep>> Upkeep() override {
    SAKIA_ASSIGN(const Document stored, ReadStream(database_, Document("_id", stream_)));
    if (stored.fields().empty()) return std::nullopt;
    return StreamUpkeep{.compacted_before = std::max(After(kNoOp), OpId{stored.fields().Integer(kPosition)})};
  }

  Result<std::vector<PartitionId>> Partitions() override {
    const std::string pattern =
        shared_ ? "^bucket_parameters$" : fmt::format("^parameter_index_{}_", Number(stream_));
    const Document named("name", Document("$regex", Text{pattern}));
    std::vector<PartitionId> ids;
    collections_.clear();
    SAKIA_ASSIGN(const auto session, Session::Start(database_));
    SAKIA_TRY(
        session->Each(Document("listCollections", 1, "filter", named, "nameOnly", true), [&](Fields listed) {
          ids.push_back(PartitionId{collections_.size()});
          collections_.push_back({std::string(listed.Bytes("name"))});
          return true;
        }));
    return ids;
  }

  Result<Page> Scan(PartitionId partition, OpId after, OpId through, size_t limit) override {
    partition_ = partition;
    page_.clear();
    if (!collection().met_whole) {
      collection().met_whole = true;
      SAKIA_TRY(FindInOrder(Document("$lte", after), 1, [&](Fields) { collection().met_whole = false; }));
    }
    Page page{.through = through};
    size_t scanned = 0;
    SAKIA_TRY(FindInOrder(Document("$gt", after, "$lte", through), limit, [&](Fields entry) {
      if (++scanned == limit) page.through = OpId{entry.Integer("_id")};
      if (shared_ && entry.Integer("key.g") != Number(stream_)) return;
      const ParameterId id = IdOf(partition, entry);
      const bool tombstone = entry.Has("bucket_parameters") && entry.Child("bucket_parameters").empty();
      const bool supersedes = !*collection().met_whole || met_.Add(id);
      page.entries.push_back({id, tombstone, supersedes});
      if (supersedes)
        page_.try_emplace(Number(id.op), "lookup", entry.Get("lookup"), "key", entry.Get("key"));
    }));
    return page;
  }

  Status RaiseUpkeep(const StreamUpkeep& upkeep) override {
    if (dry_run_) return {};
    Document fields;
    if (upkeep.compacted_before != kNoOp) fields.Add(kPosition, upkeep.compacted_before);
    // The service's fence is its checkpoint, which is one past the last op that it compacts.
    if (const OpId fence = upkeep.checkpoint_changes_invalid_before; fence != kNoOp)
      fields.Add(kFence, After(fence));
    SAKIA_ASSIGN(const auto session, Session::Start(database_));
    return session
        ->Write(Verb::kUpdate, kStreams, List::Of(Update(Document("_id", stream_), Document("$max", fields))))
        .status();
  }

  Result<bool> Has(std::span<const ParameterHistory> histories) override {
    bool found = false;
    SAKIA_TRY(Search(histories, [&](const ParameterId&) {
      found = true;
      return false;
    }));
    return found;
  }

  // A delete for each lookup would take the server far longer to plan than to run.
  Result<uint64_t> Delete(std::span<const ParameterHistory> histories) override {
    for (uint64_t deleted = 0;;) {
      std::vector<ParameterId> found;
      SAKIA_TRY(Search(histories, [&](const ParameterId& id) {
        found.push_back(id);
        return found.size() < kMostFound;
      }));
      SAKIA_TRY(Delete(found));
      deleted += found.size();
      if (found.size() < kMostFound) return deleted;
    }
  }

  Status Delete(std::span<const ParameterId> entries) override {
    std::vector<uint64_t> ops;
    ops.reserve(entries.size());
    for (const ParameterId& entry : entries) ops.push_back(Number(entry.op));
    if (dry_run_) {
      spared_.insert(ops.begin(), ops.end());
      return {};
    }
    std::ranges::sort(ops);
    return ForEachInParallel(
        (ops.size() + kIdsPerDelete - 1) / kIdsPerDelete, kDeleters, [&](size_t part) -> Status {
          List ids;
          for (size_t i = part * kIdsPerDelete; i < ops.size() && ids.size() < kIdsPerDelete; ++i)
            ids.Add(ops[i]);
          SAKIA_ASSIGN(const auto session, Session::Start(database_));
          const List statements = List::Of(mongodb::Delete(Document("_id", Document("$in", ids))));
          return session->Write(Verb::kDelete, collection().name, statements).status();
        });
  }

 private:
  struct Collection {
    std::string name;
    std::optional<bool> met_whole;  // Whether the pass began before its first entry.
  };
  using Visit = std::function<bool(const ParameterId&)>;

  Collection& collection() { return collections_.at(Number(partition_)); }

  Status FindInOrder(const Document& ids, size_t limit, const std::function<void(Fields)>& visit) {
    Document command = Find(collection().name, Document("_id", ids));
    command.Add("sort", Document("_id", 1), "limit", limit);
    SAKIA_ASSIGN(const auto session, Session::Start(database_));
    return session->Find(std::move(command), [&](Fields entry) {
      visit(entry);
      return true;
    });
  }

  // Calls `visit` for each entry in `histories`, until it returns false. The shared layout's index lacks the
  // key, so a query reads all of its lookups' entries. That is why no lookup is split between two.
  Status Search(std::span<const ParameterHistory> histories, const Visit& visit) {
    for (bool wanted = true; wanted && !histories.empty();) {
      size_t taken = 0;
      for (size_t rows = 0; taken < histories.size() && rows < kRowsPerSearch; ++taken)
        rows += histories[taken].rows.size();
      SAKIA_TRY(
          SearchAtOnce(histories.first(taken), [&](const ParameterId& id) { return wanted = visit(id); }));
      histories = histories.subspan(taken);
    }
    return {};
  }

  Status SearchAtOnce(std::span<const ParameterHistory> histories, const Visit& visit) {
    boost::unordered_flat_map<std::pair<LookupId, Digest>, OpId> bounds;
    OpId highest = kNoOp;
    List lookups;
    List keys;
    for (const auto& [lookup, rows] : histories) {
      lookups.Add(page_.at(Number(rows.front().before)).fields().Get("lookup"));
      for (const auto& [row, before] : rows) {
        keys.Add(page_.at(Number(before)).fields().Get("key"));
        bounds[{lookup, row}] = before;
        highest = std::max(highest, before);
      }
    }
    Document filter("lookup", Document("$in", lookups), "key", Document("$in", keys), "_id",
                    Document("$lt", highest));
    if (shared_) filter.Add("key.g", stream_);
    Document command = Find(collection().name, filter);
    command.Add(
        "projection", Document("lookup", 1, "key", 1), "hint",
        shared_ ? Document("key.g", 1, "lookup", 1, "_id", 1) : Document("lookup", 1, "key", 1, "_id", -1));
    SAKIA_ASSIGN(const auto session, Session::Start(database_));
    return session->Find(std::move(command), [&](Fields entry) {
      const ParameterId id = IdOf(partition_, entry);
      const auto bound = bounds.find({id.lookup, id.row});
      return bound == bounds.end() || id.op >= bound->second || spared_.contains(Number(id.op)) || visit(id);
    });
  }

  Database& database_;
  const StreamId stream_;
  const bool shared_;
  const bool dry_run_;
  std::vector<Collection> collections_;
  MetPairs met_;
  PartitionId partition_{};
  // By op, the lookup and key of each entry of the last page that may have a history.
  boost::unordered_flat_map<uint64_t, Document> page_;
  boost::unordered_flat_set<uint64_t> spared_;  // The ops that a dry run counts as gone.
};

}  // namespace

Result<Document> ReadStream(Database& database, const Document& filter) {
  Document command = Find(kStreams, filter);
  command.Add("sort", Document("_id", -1), "limit", 1, "projection",
              Document("content", 0, "serialized_plan", 0));
  Document stream;
  SAKIA_ASSIGN(const auto session, Session::Start(database));
  SAKIA_TRY(session->Find(std::move(command), [&](Fields stored) {
    stream = Document(stored);
    return true;
  }));
  return stream;
}

std::unique_ptr<ParameterIndexes> OpenCollections(Database& database, StreamId stream, Layout layout,
                                                  bool dry_run) {
  return std::make_unique<Collections>(database, stream, layout, dry_run);
}

}  // namespace sakia::mongodb
