#include "source/postgres/pgoutput.h"

#include <algorithm>

namespace sakia::postgres {
namespace {

using Kind = LogEvent::Kind;
using State = Field::State;

// What precedes a tuple.
constexpr char kOldKey = 'K';
constexpr char kOldRow = 'O';
constexpr char kNewRow = 'N';

char ReadLetter(ByteReader& in) { return static_cast<char>(in.Fixed<uint8_t>()); }

std::string_view ReadString(ByteReader& in) {
  const std::string_view text = in.Bytes(in.rest().find('\0'));
  in.Bytes(1);
  return text;
}

void ReadTuple(ByteReader& in, size_t columns, std::vector<Field>& tuple) {
  if (in.Fixed<uint16_t>() != columns) in.Fail();
  tuple.resize(columns);
  for (Field& field : tuple) {
    const char form = ReadLetter(in);
    if (form == 't') {
      field = {State::kText, in.Bytes(in.Fixed<uint32_t>())};
    } else {
      field = {.state = form == 'u' ? State::kUnchanged : State::kNull};
      if (form != 'u' && form != 'n') in.Fail();
    }
  }
}

// Whether the message ended here, and no sooner.
bool Complete(ByteReader& in) {
  if (!in.empty()) in.Fail();
  return in.ok();
}

const Table& TableOf(const SourceTablePtr& table) { return static_cast<const Table&>(*table); }

}  // namespace

void PgoutputDecoder::Describe(std::span<const SourceTablePtr> tables) {
  tables_.clear();
  for (const SourceTablePtr& table : tables) tables_[AsTable(*table).oid()] = table;
  for (auto& [oid, relation] : relations_) relation.bound = false;
}

Status PgoutputDecoder::Decode(std::string_view message, LogBatch& batch) {
  const size_t events = batch.events.size();
  if (transaction_size_ > 0) ++transaction_size_;
  ByteReader in(message);
  const char type = ReadLetter(in);
  switch (type) {
    case 'B':
      ReadBegin(in, batch);
      break;
    case 'C':
      ReadCommit(in, batch);
      break;
    case 'R':
      ReadRelation(in);
      break;
    case 'I':
      ReadRowChange(Kind::kInsert, in, batch);
      break;
    case 'U':
      ReadRowChange(Kind::kUpdate, in, batch);
      break;
    case 'D':
      ReadRowChange(Kind::kDelete, in, batch);
      break;
    case 'T':
      ReadTruncate(in, batch);
      break;
    case 'M':
      ReadMessage(in, batch);
      break;
    case 'O':  // A transaction's origin.
    case 'Y':  // A type's name.
      return {};
    default:
      in.Fail();
  }
  if (Complete(in)) return {};
  batch.events.resize(events);
  return Error(Code::kUnavailable, "Postgres sent a malformed replication message (type {}, {} bytes)",
               Hex({&type, 1}), message.size());
}

void PgoutputDecoder::OnKeepalive(Lsn lsn, LogBatch& batch) {
  if (transaction_size_ > 0 || lsn <= reached_) return;
  reached_ = lsn;
  batch.events.push_back({.kind = Kind::kIdle, .position = ToPosition(lsn)});
}

void PgoutputDecoder::ReadBegin(ByteReader& in, LogBatch& batch) {
  const auto commit_start = in.Fixed<Lsn>();
  in.Bytes(8);  // The time.
  const auto transaction = in.Fixed<uint32_t>();
  if (transaction_size_ > 0) in.Fail();
  if (!Complete(in)) return;
  transaction_ = transaction;
  transaction_size_ = 1;
  batch.events.push_back(
      {.kind = Kind::kBegin, .position = ToPosition(commit_start), .transaction = transaction_});
}

void PgoutputDecoder::ReadCommit(ByteReader& in, LogBatch& batch) {
  in.Bytes(1 + 8);  // Flags, and where the commit record starts.
  const auto commit_end = in.Fixed<Lsn>();
  const std::chrono::microseconds time(in.Fixed<uint64_t>() & (INT64_MAX / 2));  // So that no sum overflows.
  if (transaction_size_ == 0) in.Fail();
  if (!Complete(in)) return;
  reached_ = commit_end;
  transaction_size_ = 0;
  batch.events.push_back({.kind = Kind::kCommit,
                          .position = ToPosition(commit_end),
                          .transaction = transaction_,
                          .committed_at = kEpoch + time});
}

void PgoutputDecoder::ReadMessage(ByteReader& in, LogBatch& batch) const {
  in.Bytes(1 + 8);  // Flags and position.
  const std::string_view prefix = ReadString(in);
  const std::string_view content = in.Bytes(in.Fixed<uint32_t>());
  if (transaction_size_ > 0 && prefix == kMessagePrefix && content == kMarkMessage) {
    batch.events.push_back({.kind = Kind::kMark, .transaction = transaction_});
  }
}

void PgoutputDecoder::ReadRelation(ByteReader& in) {
  Relation relation{.oid = in.Fixed<Oid>()};
  relation.name.schema = ReadString(in);
  relation.name.name = ReadString(in);
  relation.identity = ReplicaIdentity{ReadLetter(in)};
  for (auto left = in.Fixed<uint16_t>(); left > 0 && in.ok(); --left) {
    Relation::Column& column = relation.columns.emplace_back();
    column.identity = (in.Fixed<uint8_t>() & 1) != 0;
    column.name = ReadString(in);
    column.type = in.Fixed<Oid>();
    in.Bytes(4);  // The type's modifier, which does not change how its text reads.
  }
  const Oid oid = relation.oid;
  if (Complete(in)) relations_[oid] = std::move(relation);
}

void PgoutputDecoder::ReadTruncate(ByteReader& in, LogBatch& batch) {
  auto left = in.Fixed<uint32_t>();
  in.Bytes(1);  // Options. The tables that CASCADE reached are listed too.
  for (; left > 0 && in.ok(); --left) StartChange(Kind::kTruncate, in, batch);
}

void PgoutputDecoder::ReadRowChange(Kind kind, ByteReader& in, LogBatch& batch) {
  const Relation* const relation = StartChange(kind, in, batch);
  if (!relation) return;

  char old_kind = 0;
  if (kind != Kind::kInsert && (kind == Kind::kDelete || !in.rest().starts_with(kNewRow))) {
    old_kind = ReadLetter(in);
    if (old_kind != kOldKey && old_kind != kOldRow) in.Fail();
    ReadTuple(in, relation->columns.size(), old_tuple_);
  }
  if (kind != Kind::kDelete) {
    if (ReadLetter(in) != kNewRow) in.Fail();
    ReadTuple(in, relation->columns.size(), new_tuple_);
  }

  LogEvent& event = batch.events.back();
  if (Complete(in) && event.table && !DecodeTuples(*relation, old_kind, batch.arena, event)) {
    event = {.kind = Kind::kUndescribed,
             .after_ddl = event.after_ddl,
             .transaction = transaction_,
             .table_id = event.table_id};
  }
}

const PgoutputDecoder::Relation* PgoutputDecoder::StartChange(Kind kind, ByteReader& in, LogBatch& batch) {
  const auto found = relations_.find(in.Fixed<Oid>());
  if (found == relations_.end() || transaction_size_ == 0) {
    in.Fail();
    return nullptr;
  }
  Relation& relation = found->second;
  if (!relation.bound) Bind(relation);
  if (!relation.table) kind = relation.wanted ? Kind::kUndescribed : Kind::kIgnored;
  batch.events.push_back({.kind = kind,
                          .after_ddl = std::exchange(relation.fresh, false),
                          .transaction = transaction_,
                          .table_id = SourceTableId{relation.oid},
                          .table = relation.table});
  return &relation;
}

bool PgoutputDecoder::DecodeTuples(const Relation& relation, char old_kind, Arena& arena, LogEvent& event) {
  const Table& table = TableOf(relation.table);
  // Only the whole old row tells which of a keyless table's rows went.
  if (event.kind != Kind::kInsert && !table.keyed && old_kind != kOldRow) return false;

  if (old_kind != 0) {
    Gather(relation, old_tuple_, /*key_only=*/true, arena);
    if (!rows_.DecodeKey(table, fields_, arena, event.old_key)) return false;
    if (event.kind == Kind::kDelete) return true;
    for (size_t i = 0; i < new_tuple_.size(); ++i) {
      const bool in_old = old_kind == kOldRow || relation.columns[i].identity;
      if (in_old && new_tuple_[i].state == State::kUnchanged) new_tuple_[i] = old_tuple_[i];
    }
  }

  Gather(relation, new_tuple_, /*key_only=*/false, arena);
  if (!rows_.Decode(table, fields_, arena, event.row)) return false;
  if (event.kind == Kind::kUpdate && old_kind == 0) event.old_key = event.row.key;
  // An update that moves a row into the publication's filter comes as an insert, still without large values.
  event.row.needs_fetch =
      relation.needs_fetch || (event.kind == Kind::kInsert && !event.row.unchanged.empty());
  return true;
}

void PgoutputDecoder::Gather(const Relation& relation, std::span<const Field> tuple, bool key_only,
                             Arena& arena) {
  fields_.assign(relation.sources.size(), {});
  const auto gather = [&](size_t index) {
    if (relation.sources[index] == kNotLogged) return;
    const Field& field = tuple[relation.sources[index]];
    fields_[index] = {field.state, arena.Copy(field.text)};
  };
  if (key_only) {
    std::ranges::for_each(TableOf(relation.table).key, gather);
  } else {
    for (size_t index = 0; index < fields_.size(); ++index) gather(index);
  }
}

void PgoutputDecoder::Bind(Relation& relation) const {
  relation.bound = true;
  const auto found = tables_.find(relation.oid);
  // The log does not name a partition's parents, but its description does.
  const bool described = found != tables_.end() && found->second->name == relation.name;
  relation.wanted = described || IsWanted(selection_, relation.name);
  const bool fits = described && Fit(TableOf(found->second), relation);
  relation.table = fits ? found->second : nullptr;
}

bool PgoutputDecoder::Fit(const Table& table, Relation& relation) const {
  if (table.identity != relation.identity) return false;
  const bool full = table.identity == ReplicaIdentity::kFull;

  std::unordered_map<std::string_view, size_t> fields;
  for (size_t i = 0; i < table.fields.size(); ++i) fields[table.fields[i].name] = i;
  relation.sources.assign(table.fields.size(), kNotLogged);
  std::vector<std::string> identity_columns;
  for (size_t i = 0; i < relation.columns.size(); ++i) {
    const Relation::Column& column = relation.columns[i];
    if (column.identity) identity_columns.push_back(column.name);
    if (const auto field = fields.find(column.name); field != fields.end()) {
      if (table.fields[field->second].declared_type != column.type) return false;
      relation.sources[field->second] = i;
    } else if ((full && !table.keyed) || selection_.WantsColumn(table.name, column.name)) {
      return false;
    }
  }
  if (!full && identity_columns != table.identity_columns) return false;

  // A change may be older than the table's last columns, which are then null. If it is newer and they have
  // been dropped, `after_ddl` gets that noticed.
  const auto first_missing = std::ranges::find(relation.sources, kNotLogged);
  const bool is_prefix = first_missing - relation.sources.begin() == std::ssize(relation.columns);
  relation.needs_fetch = false;
  for (size_t i = 0; i < table.fields.size(); ++i) {
    const Table::Column& field = table.fields[i];
    if (relation.sources[i] != kNotLogged || (is_prefix && field.starts_null && table.keyed)) continue;
    if (field.logged) return false;
    relation.needs_fetch = true;
  }
  return true;
}

}  // namespace sakia::postgres
