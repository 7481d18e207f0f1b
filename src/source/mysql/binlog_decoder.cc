#include "source/mysql/binlog_decoder.h"

#include <algorithm>
#include <bit>

#include "source/log_support.h"
#include "source/mysql/row_builder.h"
#include "source/mysql/wire.h"

namespace sakia::mysql {
namespace {

using Kind = LogEvent::Kind;

constexpr size_t kTableNumberBytes = 6;
constexpr size_t kMostMapped = 10'000;

Status Malformed() { return Error(Code::kUnavailable, "MySQL sent a malformed binlog event"); }

bool BitAt(std::string_view bits, size_t place) {
  return place / 8 < bits.size() && (bits[place / 8] >> (place % 8) & 1) != 0;
}

std::string_view ReadName(ByteReader& in) {
  const std::string_view name = in.Bytes(in.Fixed<uint8_t>());
  in.Bytes(1);
  return name;
}

// Of a tagged GTID's event: the low ones of its first byte count the bytes that follow.
uint64_t ReadSerialized(ByteReader& in) {
  const auto first = in.Fixed<uint8_t>();
  const int more = std::countr_one(first);
  const uint64_t rest = ReadLittle(in, more);
  return more == 8 ? rest : (rest << 8 | first) >> (more + 1);
}

uint64_t ReadSerializedField(ByteReader& in, uint64_t id) {
  if (ReadSerialized(in) != id) in.Fail();
  return ReadSerialized(in);
}

std::pair<Origin, uint64_t> ReadTaggedGtid(ByteReader& in) {
  constexpr size_t kLongestTag = 32;
  for (int header = 0; header < 3; ++header) ReadSerialized(in);
  ReadSerializedField(in, 0);  // Flags.
  Origin origin(1, static_cast<char>(ReadSerializedField(in, 1)));
  while (origin.size() < 16) origin += static_cast<char>(ReadSerialized(in));
  const uint64_t number = ReadSerializedField(in, 2) >> 1;  // Its low bit is the sign.
  const std::string_view tag = in.Bytes(ReadSerializedField(in, 3));
  if (tag.size() > kLongestTag) in.Fail();
  return {origin.append(tag), number};
}

Statement ReadStatement(EventType type, ByteReader& in) {
  in.Bytes(4 + 4);  // The thread, and how long it ran.
  const auto schema_size = in.Fixed<uint8_t>();
  in.Bytes(2);  // Its error.
  const uint64_t settings_size = ReadLittle(in, 2);
  in.Bytes(settings_size + (type == EventType::kLoadQuery ? 13 : 0));
  const std::string_view schema = in.Bytes(schema_size);
  in.Bytes(1);
  return {in.rest(), schema};
}

}  // namespace

void BinlogDecoder::Describe(std::span<const SourceTablePtr> tables) {
  tables_.clear();
  children_.clear();
  for (const SourceTablePtr& table : tables) {
    tables_[table->id] = table;
    for (const Cascade& cascade : AsTable(*table).cascades)
      children_.emplace(cascade.parent, std::pair(table->id, &cascade));
  }
  // A statement's rows may still be on their way.
  for (const auto& [number, mapped] : std::exchange(mapped_, {})) {
    ByteReader in(mapped.bytes);
    OnTableMap(in);
  }
}

Status BinlogDecoder::Decode(std::string_view event, LogBatch& batch) {
  ByteReader in(event);
  const std::string_view header = in.Bytes(kEventHeaderBytes);
  if (!in.ok()) return Malformed();
  const auto type = static_cast<EventType>(header[4]);
  if (type == EventType::kGtid) {
    in.Bytes(1);  // Flags.
    const Origin origin(in.Bytes(16));
    const uint64_t number = ReadLittle(in, 8);
    if (!in.ok()) return Malformed();
    in.Bytes(1 + 8 + 8);  // Its place among parallel commits.
    return Begin(origin, number, ReadLittle(in, 7) & ((uint64_t{1} << 55) - 1), batch);
  }
  if (type == EventType::kTaggedGtid) {
    const auto [origin, number] = ReadTaggedGtid(in);
    return in.ok() ? Begin(origin, number, LittleEndian(header.substr(0, 4)) * 1'000'000, batch)
                   : Malformed();
  }
  if (type == EventType::kAnonymousGtid)
    return Error(Code::kLost, "the binlog has a transaction from while gtid_mode was not ON");
  if (type == EventType::kIncident)
    return Error(Code::kLost, "MySQL reports that it could not log some changes");
  if (!open_) return {};
  SAKIA_TRY(DecodeBody(type, in, batch));
  return in.ok() ? Status() : Malformed();
}

Status BinlogDecoder::DecodeBody(EventType type, ByteReader& in, LogBatch& batch) {
  switch (type) {
    case EventType::kQuery:
    case EventType::kLoadQuery:
      OnStatement(ReadStatement(type, in), batch);
      return {};
    case EventType::kXid:
      Commit(batch);
      return {};
    case EventType::kXaPrepare:
      OnXaPrepare(/*commits=*/in.Fixed<uint8_t>() != 0, batch);
      return {};
    case EventType::kTableMap:
      OnTableMap(in);
      return {};
    case EventType::kInsertV1:
    case EventType::kUpdateV1:
    case EventType::kDeleteV1:
    case EventType::kInsert:
    case EventType::kUpdate:
    case EventType::kDelete:
    case EventType::kPartialUpdate:
      return OnRows(type, in, batch);
    default:
      return {};
  }
}

Status BinlogDecoder::Begin(const Origin& origin, uint64_t number, uint64_t microseconds, LogBatch& batch) {
  if (open_ || number == 0 || number > INT64_MAX) return Malformed();
  if (mapped_.size() > kMostMapped) mapped_.clear();
  const uint64_t before = done_.size();
  done_.Add(origin, number, number);
  open_ = {.committed_at = PreciseTime(std::chrono::microseconds(microseconds))};
  batch.events.push_back(
      {.kind = Kind::kBegin, .position = PositionWithin(before, origin, number), .transaction = before + 1});
  return {};
}

void BinlogDecoder::Commit(LogBatch& batch) {
  batch.events.push_back(
      {.kind = Kind::kCommit, .position = PositionAfter(done_), .committed_at = open_->committed_at});
  open_.reset();
}

void BinlogDecoder::OnStatement(const Statement& statement, LogBatch& batch) {
  using Is = Statement::Kind;
  const Is kind = statement.kind();
  if (kind == Is::kXaStart) open_->xid = statement.xid();
  if (kind == Is::kBegin || kind == Is::kXaStart) open_->has_body = true;

  std::set<SourceTableId> changed;
  // These are logged only where rows before them were, which they undo.
  if (kind == Is::kRollback || kind == Is::kRollbackToSavepoint) changed = open_->touched;
  const auto prepared = kind == Is::kXaCommit || kind == Is::kXaRollback
                            ? prepared_.extract(std::string(statement.xid()))
                            : decltype(prepared_)::node_type();
  if (kind == Is::kXaCommit && prepared) changed = prepared.mapped();
  const bool names_tables = kind == Is::kOther || (kind == Is::kXaCommit && !prepared);
  for (auto table = tables_.begin(); names_tables && table != tables_.end(); ++table) {
    if (kind == Is::kXaCommit || statement.MayChangeRowsOf(table->second->name)) changed.insert(table->first);
  }
  if (kind == Is::kOther) open_->touched.insert(changed.begin(), changed.end());
  if (kind != Is::kBegin) {
    batch.events.push_back(Invalidating(changed, batch.arena));
    batch.events.back().after_ddl = kind == Is::kOther && !open_->has_body;
  }
  if (kind == Is::kCommit || kind == Is::kRollback || !open_->has_body) Commit(batch);
}

// An XA transaction's rows are logged when it is prepared, and may never be committed.
void BinlogDecoder::OnXaPrepare(bool commits, LogBatch& batch) {
  if (commits) batch.events.push_back(Invalidating(open_->touched, batch.arena));
  if (!commits) prepared_[open_->xid.value_or("")] = open_->touched;
  Commit(batch);
}

LogEvent BinlogDecoder::Invalidating(const std::set<SourceTableId>& tables, Arena& arena) const {
  std::vector<SourceTableId> all(tables.begin(), tables.end());
  for (const auto& [parent, child] : children_) {
    if (tables.contains(parent)) all.push_back(child.first);
  }
  return {.kind = Kind::kIgnored, .invalidated = CopyIds(all, arena)};
}

void BinlogDecoder::OnTableMap(ByteReader& in) {
  const std::string_view bytes = in.rest();
  Mapped& mapped = mapped_[ReadLittle(in, kTableNumberBytes)];
  if (mapped.bytes == bytes) return;
  in.Bytes(2);  // Flags.
  const TableName name{std::string(ReadName(in)), std::string(ReadName(in))};
  mapped = {std::string(bytes), IdOfName(name.schema, name.name), selection_.WantsTable(name)};
  const std::string_view types = in.Bytes(ReadPacked(in));
  ByteReader metadata(in.Bytes(ReadPacked(in)));
  for (const char type : types) mapped.layouts.push_back(Layout::Read(static_cast<Type>(type), metadata));
  if (!metadata.ok()) mapped.layouts.clear();

  const auto described = tables_.find(mapped.id);
  if (described == tables_.end()) return;
  // Functional indexes may add hidden columns at the end.
  const std::vector<Type>& expected = AsTable(*described->second).types;
  if (std::ranges::equal(expected, mapped.layouts | std::views::take(expected.size()), {}, {}, &Layout::type))
    mapped.table = described->second;
}

Status BinlogDecoder::OnRows(EventType type, ByteReader& in, LogBatch& batch) {
  const auto found = mapped_.find(ReadLittle(in, kTableNumberBytes));
  if (found == mapped_.end()) return Malformed();
  const Mapped& mapped = found->second;
  open_->touched.insert(mapped.id);
  if (open_->xid) return {};
  if (mapped.layouts.empty() || type == EventType::kPartialUpdate) {
    batch.events.push_back(Invalidating({mapped.id}, batch.arena));
    return {};
  }

  in.Bytes(2);  // Flags.
  if (type >= EventType::kInsert) in.Bytes(ReadLittle(in, 2) - 2);
  Kind kind = type == EventType::kInsert || type == EventType::kInsertV1 ? Kind::kInsert : Kind::kUpdate;
  if (type == EventType::kDelete || type == EventType::kDeleteV1) kind = Kind::kDelete;
  if (ReadPacked(in) != mapped.layouts.size()) return Malformed();
  const size_t bitmap_bytes = (mapped.layouts.size() + 7) / 8;
  const std::string_view logged = in.Bytes(bitmap_bytes);
  const std::string_view logged_after = kind == Kind::kUpdate ? in.Bytes(bitmap_bytes) : logged;

  for (ByteReader rows(mapped.table ? batch.arena.Copy(in.rest()) : in.rest()); !rows.empty();) {
    const size_t left = rows.rest().size();
    if (kind != Kind::kInsert) ReadImage(mapped, logged, rows, before_);
    if (kind != Kind::kDelete) ReadImage(mapped, logged_after, rows, after_);
    if (!rows.ok() || rows.rest().size() == left) return Malformed();
    batch.events.push_back(ChangeOf(kind, mapped, batch.arena));
    batch.events.back().invalidated = CascadesOf(kind, mapped.id, batch.arena);
  }
  return {};
}

void BinlogDecoder::ReadImage(const Mapped& mapped, std::string_view logged, ByteReader& in,
                              std::vector<Raw>& image) {
  image.assign(mapped.layouts.size(), {});
  size_t count = 0;
  for (size_t column = 0; column < image.size(); ++column) {
    image[column].logged = BitAt(logged, column);
    count += image[column].logged ? 1 : 0;
  }
  const std::string_view nulls = in.Bytes((count + 7) / 8);
  for (size_t column = 0, place = 0; column < image.size(); ++column) {
    if (image[column].logged && !BitAt(nulls, place++)) image[column].bytes = mapped.layouts[column].Take(in);
  }
}

LogEvent BinlogDecoder::ChangeOf(Kind kind, const Mapped& mapped, Arena& arena) {
  // Also for a row that a session logged only in part.
  LogEvent undecoded{.kind = mapped.wanted ? Kind::kUndescribed : Kind::kIgnored, .table_id = mapped.id};
  if (!mapped.table) return undecoded;
  const Table& table = AsTable(*mapped.table);
  LogEvent change{.kind = kind, .table_id = mapped.id, .table = mapped.table};
  if (kind != Kind::kInsert) {
    if (!Print(mapped, before_, /*key_only=*/true, arena)) return undecoded;
    change.old_key = BuildKey(table, cells_, arena);
  }
  if (kind != Kind::kDelete) {
    if (!Print(mapped, after_, /*key_only=*/false, arena)) return undecoded;
    change.row = BuildRow(table, cells_, arena);
  }
  return change;
}

bool BinlogDecoder::Print(const Mapped& mapped, std::span<const Raw> image, bool key_only, Arena& arena) {
  const Table& table = AsTable(*mapped.table);
  cells_.assign(table.fields.size(), std::nullopt);
  const auto print = [&](size_t place) {
    const Field& field = table.fields[place];
    const auto& [logged, bytes] = image[field.ordinal];
    if (bytes) cells_[place] = PrintCell(mapped.layouts[field.ordinal], field, *bytes, arena);
    return logged && bytes.has_value() == cells_[place].has_value();
  };
  return key_only ? std::ranges::all_of(table.key, print)
                  : std::ranges::all_of(std::views::iota(size_t{0}, cells_.size()), print);
}

std::span<const SourceTableId> BinlogDecoder::CascadesOf(Kind kind, SourceTableId parent,
                                                         Arena& arena) const {
  const auto changed = [&](uint32_t column) {
    return column >= after_.size() || (after_[column].logged && before_[column] != after_[column]);
  };
  std::vector<SourceTableId> reached;
  for (auto [child, end] = children_.equal_range(parent); child != end && kind != Kind::kInsert; ++child) {
    const auto [table, cascade] = child->second;
    if (kind == Kind::kDelete ? cascade->on_delete
                              : cascade->on_any_update || std::ranges::any_of(cascade->on_update_of, changed))
      reached.push_back(table);
  }
  return CopyIds(reached, arena);
}

}  // namespace sakia::mysql
