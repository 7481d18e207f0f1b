// From the messages of pgoutput, protocol version 1, to LogEvents. No I/O.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/bytes.h"
#include "source/postgres/row_decoder.h"
#include "source/postgres/wal.h"
#include "source/source.h"

namespace sakia::postgres {

// One thread at a time.
class PgoutputDecoder {
 public:
  // `start` is where the log is read from.
  PgoutputDecoder(const Selection& selection, Lsn start)
      : selection_(selection), rows_(selection.value_options()), reached_(start) {}

  // Replaces the descriptions.
  void Describe(std::span<const SourceTablePtr> tables);

  // Appends the message's events, which do not borrow from it. kUnavailable, with nothing appended, if it is
  // malformed or out of place.
  Status Decode(std::string_view message, LogBatch& batch);

  // The server has sent all that committed before `lsn`. Appends a kIdle if that is news.
  void OnKeepalive(Lsn lsn, LogBatch& batch);

  // How many messages the open transaction has had, or 0 if none is open.
  size_t transaction_size() const { return transaction_size_; }

 private:
  // A table as the log last described it.
  struct Relation {
    struct Column {
      std::string name;
      Oid type = 0;
      bool identity = false;
    };

    Oid oid = 0;
    TableName name;
    ReplicaIdentity identity = ReplicaIdentity::kDefault;
    std::vector<Column> columns;
    bool fresh = true;  // No change has used it yet.

    // The rest is set by Bind, on the first change after either side's description has changed.
    bool bound = false;
    bool wanted = false;
    SourceTablePtr table;         // Null unless it fits.
    std::vector<size_t> sources;  // For each of the table's fields, its index in `columns`, or kNotLogged.
    bool needs_fetch = false;
  };

  static constexpr size_t kNotLogged = SIZE_MAX;

  void ReadBegin(ByteReader& in, LogBatch& batch);
  void ReadCommit(ByteReader& in, LogBatch& batch);
  void ReadMessage(ByteReader& in, LogBatch& batch) const;
  void ReadRelation(ByteReader& in);
  void ReadTruncate(ByteReader& in, LogBatch& batch);
  void ReadRowChange(LogEvent::Kind kind, ByteReader& in, LogBatch& batch);

  // Reads a table's id and appends an event for it: `kind` with the description, kIgnored or kUndescribed.
  // Null if the message is malformed.
  const Relation* StartChange(LogEvent::Kind kind, ByteReader& in, LogBatch& batch);
  // Fills `event` from the tuples that were just read. False if they do not fit the description.
  bool DecodeTuples(const Relation& relation, char old_kind, Arena& arena, LogEvent& event);
  // Puts the table's fields of `tuple` in `fields_`, with their text in `arena`.
  void Gather(const Relation& relation, std::span<const Field> tuple, bool key_only, Arena& arena);

  void Bind(Relation& relation) const;
  bool Fit(const Table& table, Relation& relation) const;

  const Selection& selection_;
  RowDecoder rows_;
  std::unordered_map<Oid, SourceTablePtr> tables_;
  std::unordered_map<Oid, Relation> relations_;
  Lsn reached_;
  uint32_t transaction_ = 0;
  size_t transaction_size_ = 0;

  // Kept for their capacity.
  std::vector<Field> old_tuple_;
  std::vector<Field> new_tuple_;
  std::vector<Field> fields_;
};

}  // namespace sakia::postgres
