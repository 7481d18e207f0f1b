#include "replicate/feed.h"

#include <algorithm>

namespace sakia {
namespace {

// Past this, reading every copied row from the store is the smaller cost.
constexpr size_t kMaxTouched = 500'000;

bool IsEmpty(const RowState& state) {
  return state.placements.empty() && state.kept.empty() && state.copies == 0;
}

}  // namespace

Feed::Feed(const Deployment& deployment, Writer& writer, TableRecord record)
    : deployment_(deployment),
      writer_(writer),
      record_(std::move(record)),
      part_(deployment.PartOf(record_.definitions)) {}

void Feed::Describe(SourceTablePtr table) {
  if (!table_ || !table->Matches(*table_)) {
    const rules::ColumnsRead read = part_.config->plan->ColumnsOf(table->name, part_.indexes);
    // The one snapshot of a keyless copy does not outlive its process.
    const bool copy_lost = !table_ && !table->keyed && record_.phase == BackfillPhase::kCopying;
    const bool stand = !copy_lost && RowsStandUnder(*table, read);
    if (!stand) Invalidate();
    adapted_ = table_ && stand;
    Edit().signature = table->signature;
    Edit().columns.clear();
    for (size_t i = 0; i < table->columns.size(); ++i) {
      if (read.Includes(table->columns[i]))
        Edit().columns.push_back({table->columns[i], table->column_signatures[i]});
    }
    placer_.emplace(part_, table);
  }
  if (table->layout != record_.layout) Edit().layout = table->layout;
  table_ = std::move(table);
}

bool Feed::RowsStandUnder(const SourceTable& table, const rules::ColumnsRead& read) const {
  auto unmatched = std::ranges::count_if(record_.columns,
                                         [&](const ColumnRecord& old) { return read.Includes(old.name); });
  for (size_t i = 0; i < table.columns.size(); ++i) {
    if (!read.Includes(table.columns[i])) continue;
    if (std::ranges::count(record_.columns, ColumnRecord{table.columns[i], table.column_signatures[i]}) > 0) {
      --unmatched;
    } else if (!read.through_star() || !table.WasAddedEmpty(i, record_.layout)) {
      // Without `*`, the column may have been filled under a name that we did not read.
      return false;
    }
  }
  return unmatched == 0 && table.signature == record_.signature;
}

RowState Feed::Live(RowState state) const {
  if (part_.indexes.size() == record_.definitions.size()) return state;
  const auto gone = std::ranges::remove_if(
      state.placements, [&](const Placement& placement) { return !deployment_.Has(placement.definition); });
  state.placements = state.placements.first(state.placements.size() - gone.size());
  return state;
}

Result<RowState> Feed::Find(const RowId& row) {
  SAKIA_ASSIGN(const RowState state, writer_.Find(row));
  return Live(state);
}

void Feed::Invalidate() {
  Edit().phase = BackfillPhase::kWaiting;
  Edit().cursor.clear();
  incomplete_.clear();
  touched_.reset();
}

bool Feed::Follows(const Position& begin) const {
  return record_.phase != BackfillPhase::kWaiting && begin >= record_.since;
}

void Feed::ListRows(const LogEvent& change, Arena& arena, std::vector<RowId>& rows) const {
  const bool has_old = change.kind != LogEvent::Kind::kInsert;
  if (has_old) rows.push_back(IdOf(StoredRowKey(change.old_key, arena)));
  if (change.kind != LogEvent::Kind::kDelete && (!has_old || change.row.key != change.old_key)) {
    rows.push_back(IdOf(StoredRowKey(change.row.key, arena)));
  }
}

Status Feed::Apply(const LogEvent& change, bool may_be_ahead) {
  scratch_.Reset();
  if (change.kind == LogEvent::Kind::kDelete) return Delete(change.old_key);

  const Row& row = change.row;
  const bool is_update = change.kind == LogEvent::Kind::kUpdate;
  const bool key_changed = is_update && change.old_key != row.key;
  if (is_update && !key_changed && !table_->keyed) return {};

  bool whole = !row.needs_fetch;
  if (whole && !row.unchanged.empty()) {
    SAKIA_ASSIGN(const RowState old, writer_.Find(IdOf(StoredRowKey(change.old_key, scratch_))));
    // Under the old key there may be a later row, fetched early. Its own changes will put that key right, but
    // nothing would correct its values under the new one.
    const bool trusted = old.generation == record_.generation && !incomplete_.contains(change.old_key) &&
                         !(key_changed && may_be_ahead);
    whole = trusted && RestoreValues(old.kept, table_->columns, row.unchanged, row.values);
  }

  if (key_changed) SAKIA_TRY(Delete(change.old_key));
  if (!whole) {
    incomplete_.emplace(row.key);
    return {};
  }
  CancelFetch(row.key);
  return Insert(placer_->Place(row, row.unchanged.empty() ? Keep::kLikely : Keep::kAll, scratch_));
}

void Feed::CancelFetch(std::string_view source_key) {
  if (const auto found = incomplete_.find(source_key); found != incomplete_.end()) incomplete_.erase(found);
}

Status Feed::Insert(const PlacedRow& row) { return table_->keyed ? WriteKeyed(row) : AddCopies(row, 1); }

Status Feed::Delete(std::string_view source_key) {
  CancelFetch(source_key);
  const PlacedRow nothing{.key = StoredRowKey(source_key, scratch_)};
  return table_->keyed ? WriteKeyed(nothing) : AddCopies(nothing, -1);
}

Status Feed::WriteKeyed(const PlacedRow& row) {
  const RowId id = IdOf(row.key);
  SAKIA_ASSIGN(const RowState old, Find(id));
  const RowState now{record_.generation, 0, row.kept, row.placements};
  if (record_.phase == BackfillPhase::kDone) return writer_.Change(id, old, IsEmpty(now) ? RowState() : now);

  if (touched_) touched_->insert(hash_value(id));
  if (touched_ && touched_->size() > kMaxTouched) touched_.reset();
  if (IsEmpty(now)) Edit().needs_sweep = true;
  return writer_.Change(id, old, now);
}

Status Feed::AddCopies(const PlacedRow& row, int64_t copies) {
  const RowId id = IdOf(row.key);
  SAKIA_ASSIGN(const RowState old, Find(id));
  RowState now{record_.generation, copies + (old.generation == record_.generation ? old.copies : 0)};
  if (now.copies > 0) now.placements = copies > 0 ? row.placements : old.placements;
  return writer_.Change(id, old, IsEmpty(now) ? RowState() : now);
}

class Feed::FetchSink final : public CopySink {
 public:
  explicit FetchSink(Feed& feed) : feed_(feed) {}

  Status OnSnapshot(const Position& at) override {
    position = at;
    return {};
  }

  Status OnRow(const Row& row) override {
    feed_.scratch_.Reset();
    feed_.CancelFetch(row.key);
    return feed_.Insert(feed_.placer_->Place(row, Keep::kAll, feed_.scratch_));
  }

  Status OnCursor(std::string_view /*cursor*/, double /*fraction_done*/) override { return {}; }

  Position position;

 private:
  Feed& feed_;
};

Result<Position> Feed::Fetch(SourceSession& session) {
  const std::vector<std::string> owned(incomplete_.begin(), incomplete_.end());
  const std::vector<std::string_view> keys(owned.begin(), owned.end());
  FetchSink sink(*this);
  SAKIA_TRY(session.Fetch(table_, keys, sink));
  // The rest have been deleted or given another key, as the log will say.
  for (const std::string& key : std::exchange(incomplete_, {})) SAKIA_TRY(Delete(key));
  return sink.position;
}

void Feed::BeginBackfill(Position since) {
  SAKIA_CHECK(record_.phase == BackfillPhase::kWaiting);
  const bool is_new = record_.generation == 0;
  Edit().phase = BackfillPhase::kCopying;
  Edit().generation++;
  Edit().since = std::move(since);
  Edit().needs_sweep = !is_new;
  if (is_new && table_->keyed) touched_.emplace();
}

void Feed::PauseBackfill() {
  // A keyed copy will meet the rows past its cursor again.
  touched_.reset();
  if (!table_->keyed) Invalidate();
}

Status Feed::ApplyCopied(std::span<const PlacedRow> rows) {
  SAKIA_CHECK(record_.phase == BackfillPhase::kCopying && incomplete_.empty());
  const auto may_be_stored = [&](const RowId& id) {
    return !touched_ || (!touched_->empty() && touched_->contains(hash_value(id)));
  };
  std::vector<RowId> to_read;
  for (const PlacedRow& row : rows) {
    if (may_be_stored(IdOf(row.key))) to_read.push_back(IdOf(row.key));
  }
  SAKIA_TRY(writer_.Prefetch(to_read));

  for (const PlacedRow& row : rows) {
    if (!table_->keyed) {
      SAKIA_TRY(AddCopies(row, 1));
      continue;
    }
    const RowId id = IdOf(row.key);
    RowState old;
    if (may_be_stored(id)) {
      SAKIA_ASSIGN(old, Find(id));
    }
    if (old.generation == record_.generation) continue;
    const RowState now{record_.generation, 0, row.kept, row.placements};
    SAKIA_TRY(writer_.Change(id, old, IsEmpty(now) ? RowState() : now));
  }
  return {};
}

Status Feed::FinishBackfill(const MakeRoom& make_room) {
  if (record_.needs_sweep) SAKIA_TRY(Sweep(record_.generation, make_room));
  Edit().phase = BackfillPhase::kDone;
  Edit().needs_sweep = false;
  Edit().cursor.clear();
  touched_.reset();
  return {};
}

Status Feed::RemoveAllRows(const MakeRoom& make_room) { return Sweep(0, make_room); }

Status Feed::Sweep(uint64_t kept_generation, const MakeRoom& make_room) {
  SAKIA_CHECK(writer_.empty());
  RowStateBuffer buffer;
  for (std::string from;;) {
    SAKIA_ASSIGN(const std::vector<RowRecord> rows, writer_.Scan(IdOf(from)));
    if (rows.empty()) return {};
    for (const RowRecord& row : rows) {
      SAKIA_ASSIGN(const RowState old, DecodeRowState(row.key, row.state, buffer));
      if (old.generation != kept_generation || IsEmpty(old))
        SAKIA_TRY(writer_.Change(IdOf(row.key), Live(old), {}));
    }
    from = rows.back().key + '\0';
    SAKIA_TRY(make_room());
  }
}

}  // namespace sakia
