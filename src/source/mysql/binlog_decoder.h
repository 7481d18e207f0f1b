// Binlog events to log events. No I/O.
#pragma once

#include <map>
#include <set>

#include "source/mysql/cells.h"
#include "source/mysql/gtid_set.h"
#include "source/mysql/statement.h"

namespace sakia::mysql {

// An event begins with a header of this size. Its type is the fifth byte.
inline constexpr size_t kEventHeaderBytes = 19;

enum class EventType : uint8_t {
  kQuery = 2,
  kFormat = 15,
  kXid = 16,
  kLoadQuery = 18,
  kTableMap = 19,
  kInsertV1 = 23,
  kUpdateV1 = 24,
  kDeleteV1 = 25,
  kIncident = 26,
  kInsert = 30,
  kUpdate = 31,
  kDelete = 32,
  kGtid = 33,
  kAnonymousGtid = 34,
  kXaPrepare = 38,
  kPartialUpdate = 39,
  kCompressed = 40,
  kTaggedGtid = 42,
};

// Each row and each statement gives one change, whatever is described, so that a replay counts alike.
class BinlogDecoder {
 public:
  // The events begin after the transactions of `done`. `selection` must outlive it.
  BinlogDecoder(const Selection& selection, GtidSet done) : selection_(selection), done_(std::move(done)) {}

  void Describe(std::span<const SourceTablePtr> tables);
  // `event` is without its checksum, and is borrowed for this call. After an error the decoder is finished.
  Status Decode(std::string_view event, LogBatch& batch);

  bool in_transaction() const { return open_.has_value(); }

 private:
  // What a table map said.
  struct Mapped {
    std::string bytes;
    SourceTableId id{};
    bool wanted = false;
    std::vector<Layout> layouts;  // Empty if they are not understood.
    SourceTablePtr table;         // If its description fits them.
  };
  // One column of a row image.
  struct Raw {
    bool logged = false;
    std::optional<std::string_view> bytes;

    friend bool operator==(const Raw&, const Raw&) = default;
  };
  struct Transaction {
    bool has_body = false;  // Otherwise it is a single statement.
    std::optional<std::string> xid;
    std::set<SourceTableId> touched;
    PreciseTime committed_at;
  };

  Status DecodeBody(EventType type, ByteReader& in, LogBatch& batch);
  Status Begin(const Origin& origin, uint64_t number, uint64_t microseconds, LogBatch& batch);
  void Commit(LogBatch& batch);
  void OnStatement(const Statement& statement, LogBatch& batch);
  void OnXaPrepare(bool commits, LogBatch& batch);
  void OnTableMap(ByteReader& in);
  Status OnRows(EventType type, ByteReader& in, LogBatch& batch);
  // From `before_` and `after_`.
  LogEvent ChangeOf(LogEvent::Kind kind, const Mapped& mapped, Arena& arena);
  bool Print(const Mapped& mapped, std::span<const Raw> image, bool key_only, Arena& arena);
  std::span<const SourceTableId> CascadesOf(LogEvent::Kind kind, SourceTableId parent, Arena& arena) const;
  // A change that has altered `tables`, and whatever their foreign keys reach.
  LogEvent Invalidating(const std::set<SourceTableId>& tables, Arena& arena) const;
  static void ReadImage(const Mapped& mapped, std::string_view logged, ByteReader& in,
                        std::vector<Raw>& image);

  const Selection& selection_;
  GtidSet done_;  // With the open transaction.
  std::optional<Transaction> open_;
  std::map<SourceTableId, SourceTablePtr> tables_;
  std::multimap<SourceTableId, std::pair<SourceTableId, const Cascade*>> children_;  // By parent.
  std::map<uint64_t, Mapped> mapped_;  // By the server's own number.
  std::map<std::string, std::set<SourceTableId>, std::less<>>
      prepared_;  // The tables of each XA transaction.

  // Kept from row to row for their memory.
  std::vector<Raw> before_;
  std::vector<Raw> after_;
  std::vector<Cell> cells_;
};

}  // namespace sakia::mysql
