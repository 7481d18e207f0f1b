// A source database, seen as tables to copy and a log of their changes.
//
// A source knows nothing of buckets or storage. How copies and the log combine into a state that the source
// really had is the replicator's business (replicate/feed.h); the promises that it builds on are here.
//
// Errors, from any call:
//   kUnavailable    An outage. Drop the object that failed and try again later.
//   kMisconfigured  An operator must act; the message says how.
//   kCancelled      `stop` was requested. Calls that take one return promptly, even from a dead socket.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/arena.h"
#include "base/clock.h"
#include "base/position.h"
#include "base/status.h"
#include "base/table.h"
#include "base/value.h"

namespace sakia {

// The source's own identity for a table, which survives a rename.
enum class SourceTableId : uint64_t {};

// Which data a replication stream needs, and in what form. Safe to call from any thread.
class Selection {
 public:
  virtual ~Selection() = default;
  virtual bool WantsTable(const TableName& table) const = 0;
  virtual bool WantsColumn(const TableName& table, std::string_view column) const = 0;
  // If so, a source need not look at any other.
  virtual bool WantsOnlySchema(std::string_view /*schema*/) const { return true; }
  virtual ValueOptions value_options() const = 0;
};

// A table as the catalog described it at one moment. A source may derive from this to carry more.
struct SourceTable {
  virtual ~SourceTable() = default;

  // Whether rows read under one are rows of the other.
  bool Matches(const SourceTable& other) const {
    return signature == other.signature && columns == other.columns &&
           column_signatures == other.column_signatures;
  }
  // Whether this column was added after a description that had `earlier_layout`, and is null in every row
  // that has not been written since.
  virtual bool WasAddedEmpty(size_t /*column*/, std::string_view /*earlier_layout*/) const { return false; }

  SourceTableId id{};
  TableName name;
  // The wanted columns. Every Row of this table has one value for each, in this order, unless it has a
  // `shape`.
  std::vector<std::string> columns;
  // If so, no Row has `unchanged` values or `needs_fetch`.
  bool whole_rows = false;
  // False if nothing tells equal rows apart. A Row's key is then a digest of all its content, and the table
  // is a multiset: an insert adds one copy and a delete takes one away.
  bool keyed = true;
  // These differ between two descriptions whenever what was copied under one may be wrong under the other.
  // The first covers whole rows, by name, key or the filter that the log applies, whichever columns are
  // wanted.
  std::string signature;
  std::vector<std::string> column_signatures;  // One for each of `columns`.
  std::string layout;                          // See WasAddedEmpty.
  // False if a copy or a fetch could miss rows, as under row security. The log still has all its changes.
  bool copyable = true;

  // For reports only.
  std::vector<std::string> key_columns;
  uint64_t estimated_bytes = 0;
};

using SourceTablePtr = std::shared_ptr<const SourceTable>;

struct Row {
  // Identifies the row in its table; the copy and the log spell it alike. For a key of one column it is that
  // column's text, so that it equals the client's row id in the usual case.
  std::string_view key;
  std::span<Value> values;
  // Indexes into `values` (null there) that the log left out because an update did not change them.
  std::span<const uint32_t> unchanged;
  // The log lacks a value that may have changed, so only SourceSession::Fetch has this row. Keyed tables
  // only.
  bool needs_fetch = false;
  // Where each row has columns of its own: their names, each with a NUL after it.
  std::optional<std::string_view> shape;
};

struct LogEvent {
  enum class Kind : uint8_t {
    // Between transactions: the log has been read up to `position`.
    kIdle,
    // `transaction` begins. `position` identifies it: at or above every earlier event's, and below its
    // kCommit's. It is at or above a Head() exactly when the transaction committed after that call. A source
    // whose tables all have
    // keys may give several transactions as one, which counts as committed when its last was.
    kBegin,
    // The transaction is complete. Reading from `position` gives exactly the later ones.
    kCommit,

    // The rest come inside a transaction, the same ones in the same order each time that it is read, whatever
    // tables the reader was told of.
    kInsert,    // `table`, `row`
    kUpdate,    // `table`, `row`, and `old_key`, which equals row.key unless the key changed
    kDelete,    // `table`, `old_key`
    kTruncate,  // `table`
    // A change to a wanted table, `table_id`, that fits no description that the reader was given: the table
    // is new to it, or had another shape or name at this point in the log.
    kUndescribed,
    // A change to a table that is not wanted under the name that it had here.
    kIgnored,
    // Someone called Source::Mark.
    kMark,
  };

  Kind kind = Kind::kIdle;
  // The table may have been created or altered since its last change, so the catalog may have news.
  bool after_ddl = false;
  // Of a change, it is empty unless the row was read later than the transaction, and as late as this.
  Position position;
  uint64_t transaction = 0;
  PreciseTime committed_at;  // Of a kCommit, by the source's clock.
  SourceTableId table_id{};  // Set for every kind of change, kIgnored included.
  SourceTablePtr table;      // The description that the change was decoded with.
  std::string_view old_key;
  Row row;
  // Of any kind of change: tables that it has altered in ways that the log does not spell out.
  std::span<const SourceTableId> invalidated;
};

struct LogBatch {
  size_t bytes() const { return arena.used() + (events.size() * sizeof(LogEvent)); }
  std::vector<LogEvent> events;
  Arena arena;  // Holds the events' bytes.
};

// Reads one log. One thread at a time, but for Describe.
class LogReader {
 public:
  virtual ~LogReader() = default;

  // Replaces the descriptions. Changes that arrive after it returns are decoded with these where they fit,
  // and are kUndescribed where they do not. Any thread may call it, and it does not wait for a Read that is
  // waiting.
  virtual void Describe(std::span<const SourceTablePtr> tables) = 0;

  // Waits up to `timeout` for an event, then appends all that have arrived, until `batch` holds about
  // `max_bytes`. kLost: the log cannot be read any further.
  virtual Status Read(LogBatch& batch, size_t max_bytes, Duration timeout) = 0;

  // Lets the source drop its log up to `durable`, and shows that we are alive. Cheap, because it only sends
  // when due. Call it at least once a second, also while too busy to Read.
  virtual Status Confirm(const Position& /*durable*/) { return {}; }

  // If so, applying a transaction again from its start is harmless, and it may come with other changes, in
  // another order, or as part of a larger one.
  virtual bool may_repeat() const { return false; }
  // If not, Source::Mark does nothing, and the log reaches every Head() by itself.
  virtual bool has_marks() const { return true; }
};

// Receives a table's rows. An error that it returns ends the copy with that error.
class CopySink {
 public:
  virtual ~CopySink() = default;

  // The rows up to the next call come from one snapshot, and every transaction in it has its kCommit at or
  // below `position`. The log gets there without further help.
  virtual Status OnSnapshot(const Position& position) = 0;
  // `row` is borrowed for this call.
  virtual Status OnRow(const Row& row) = 0;
  // A copy opened with `cursor` delivers only what has not been delivered yet. Keyed tables only.
  virtual Status OnCursor(std::string_view cursor, double fraction_done) = 0;
};

// One pass over a table's rows, on a connection of its own.
//
// Keyed table: read in a series of short snapshots, each of which sees every transaction that committed
// before the copy was first opened. A row that no later transaction changes is delivered exactly once;
// others, any number of times. Keyless table: read in the one snapshot that was taken by OpenCopy.
class TableCopy {
 public:
  virtual ~TableCopy() = default;

  // Delivers the rows. Call once, on any thread.
  // kStale: the table is gone, was rewritten or no longer fits its description. Describe it again and start
  // over.
  virtual Status Run(CopySink& sink) = 0;

  // Keyless tables only: whether the snapshot holds the changes of the transaction with this kBegin.
  // Safe during and after Run.
  virtual bool Includes(uint64_t /*transaction*/, const Position& /*begin*/) const { return false; }
};

struct Catalog {
  struct Problem {
    enum class Kind : uint8_t {
      kCostly,      // It is replicated rightly, but at a cost that its owner should know of.
      kLeftOut,     // It cannot be replicated, as with a view.
      kMistake,     // It is left out or hampered by what is surely an oversight.
      kUncopyable,  // It is among the tables, but is not `copyable`.
      kUnsafe,      // It cannot be read, or not rightly, and replication waits until it can.
    };

    bool is_error() const { return kind != Kind::kCostly && kind != Kind::kLeftOut; }

    TableName table;
    Kind kind{};
    std::string message;  // Cause and cure.
  };

  // kMisconfigured if a problem is kUnsafe or, `for_copying`, kUncopyable.
  Status Check(bool for_copying) const {
    for (const auto& [table, kind, message] : problems) {
      if (kind == Problem::Kind::kUnsafe || (for_copying && kind == Problem::Kind::kUncopyable))
        return {Code::kMisconfigured, message};
    }
    return {};
  }

  std::vector<SourceTablePtr> tables;  // Those that are wanted and that the log covers.
  std::vector<Problem> problems;       // Of wanted tables.
};

// One replication job's access to the source. One thread at a time; it outlives what it opens, and those may
// be used on other threads meanwhile.
class SourceSession {
 public:
  virtual ~SourceSession() = default;

  // Starts keeping a log called `name`, replacing any of that name, and returns its first position.
  virtual Result<Position> CreateLog(std::string_view name) = 0;

  // Reads the log from `position`, taking it from any earlier reader. `identity` is an earlier Identity().
  // kLost: the log is gone, has dropped changes after `position`, or this is another database.
  virtual Result<std::unique_ptr<LogReader>> OpenLog(std::string_view name, std::string_view identity,
                                                     const Position& position) = 0;

  // Names the database and its history so far, whatever address reaches it. A failover changes it, though
  // OpenLog may still take the old one.
  virtual Result<std::string> Identity() = 0;

  // kMisconfigured if a problem is kUnsafe.
  virtual Result<Catalog> ReadCatalog() = 0;

  // `cursor` is empty, or from OnCursor. For a keyless table this waits for the table's running writers and
  // takes the snapshot, and may return kStale as Run does; for a keyed one, all waiting is left to Run.
  // `stop` cancels the copy alone.
  virtual Result<std::unique_ptr<TableCopy>> OpenCopy(const SourceTablePtr& table, std::string_view cursor,
                                                      std::stop_token stop) = 0;

  // The log can show a commit before the database's other sessions do. Returns once they see all of these.
  virtual Status AwaitVisible(std::span<const uint64_t> /*transactions*/) { return {}; }

  // Delivers those rows of a keyed table that exist now: one OnSnapshot, then the rows. kStale as for
  // TableCopy::Run.
  virtual Status Fetch(const SourceTablePtr& table, std::span<const std::string_view> /*keys*/,
                       CopySink& /*sink*/) {
    return Error(Code::kInvalid, "the log has whole rows of {}, so none is fetched", table->name.name);
  }
};

// Safe to share between threads. Connects when first used, and again after an outage.
class Source {
 public:
  virtual ~Source() = default;

  // Where a sync config's unqualified table names are.
  virtual std::string default_schema() const = 0;

  // A name for a new log that neither the official service nor another instance will use. Empty
  // where the database has one log for all its readers.
  virtual std::string NewLogName(uint64_t /*stream_number*/) const { return {}; }

  // Checks the database's settings. `selection` must outlive the session. `stop` cancels every call on the
  // session and on what it opens.
  virtual Result<std::unique_ptr<SourceSession>> Connect(const Selection& selection,
                                                         std::stop_token stop) = 0;

  // Checks the database's settings and reads its catalog, with no session.
  virtual Result<Catalog> Inspect(const Selection& selection) = 0;

  // A position at or above the kCommit of every transaction that has committed so far.
  virtual Result<Position> Head() = 0;

  // Writes a transaction holding a kMark to every log, at once, so that each passes every earlier Head().
  virtual Status Mark() = 0;

  // Stops keeping the log called `name`, if there is one.
  virtual Status DropLog(std::string_view /*name*/) { return {}; }
};

}  // namespace sakia
