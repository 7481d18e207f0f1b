#include "testing/fake_source.h"

#include <algorithm>
#include <functional>
#include <thread>

#include "base/bytes.h"

namespace sakia {
namespace {

using Kind = LogEvent::Kind;

constexpr size_t kKeyed = 0;
constexpr std::array kNames = {"tasks", "notices"};
constexpr size_t kSlots = 24;
constexpr std::array<uint32_t, 1> kTextColumn = {2};

Position At(uint64_t number) {
  Position position;
  AppendFixed(position.bytes, number);
  return position;
}

uint64_t NumberOf(const Position& position) { return ByteReader(position.bytes).Fixed<uint64_t>(); }

}  // namespace

class FakeSource::Reader final : public LogReader {
 public:
  Reader(FakeSource& source, const Position& from, Position& confirmed)
      : source_(source), confirmed_(confirmed), transaction_((NumberOf(from) + 1) / 2) {}

  void Describe(std::span<const SourceTablePtr> tables) override {
    const std::scoped_lock lock(source_.mutex_);
    tables_.assign(tables.begin(), tables.end());
  }

  Status Read(LogBatch& batch, size_t /*max_bytes*/, Duration timeout) override {
    if (timeout > Duration::zero()) std::this_thread::sleep_for(std::chrono::microseconds(100));
    const std::scoped_lock lock(source_.mutex_);
    source_.Churn();
    // Even when a restart is about to replay a transaction that is half stored.
    if (std::exchange(just_opened_, false))
      batch.events.push_back({.kind = Kind::kIdle, .position = At(2 * transaction_)});
    for (size_t count = source_.random_() % 20; count > 0 && transaction_ < source_.log_.size(); --count) {
      const std::vector<Change>& changes = source_.log_[transaction_];
      if (step_ == 0) {
        batch.events.push_back(
            {.kind = Kind::kBegin, .position = At(2 * transaction_), .transaction = transaction_});
      } else if (step_ <= changes.size()) {
        batch.events.push_back(Decode(changes[step_ - 1], batch.arena));
      } else {
        batch.events.push_back({.kind = Kind::kCommit, .position = At((2 * transaction_++) + 1)});
      }
      step_ = step_ > changes.size() ? 0 : step_ + 1;
    }
    return {};
  }

  Status Confirm(const Position& durable) override {
    const std::scoped_lock lock(source_.mutex_);
    confirmed_ = std::max(confirmed_, durable);
    return {};
  }

 private:
  LogEvent Decode(const Change& change, Arena& arena) const {
    LogEvent event{.kind = change.kind, .table_id = SourceTableId{change.table}};
    if (change.kind == Kind::kMark) return event;
    if (tables_.at(change.table)->signature != std::to_string(change.version)) {
      event.kind = Kind::kUndescribed;
      return event;
    }
    event.table = tables_[change.table];
    event.old_key = MakeRow(change.table, change.old, arena).key;
    event.row = MakeRow(change.table, change.row, arena);
    if (change.text_left_out) {
      event.row.values[kTextColumn[0]] = {};
      event.row.unchanged = kTextColumn;
    }
    return event;
  }

  FakeSource& source_;
  Position& confirmed_;
  std::vector<SourceTablePtr> tables_;
  size_t transaction_;
  size_t step_ = 0;
  bool just_opened_ = true;
};

class FakeSource::Copy final : public TableCopy {
 public:
  Copy(FakeSource& source, SourceTablePtr table, std::string_view cursor)
      : source_(source),
        table_(std::move(table)),
        slot_(cursor.empty() ? 0 : std::stoul(std::string(cursor))) {
    if (!table_->keyed) TakeSnapshot();
  }

  Status Run(CopySink& sink) override {
    const size_t page = table_->keyed ? 3 : kSlots;
    while (slot_ < kSlots) {
      if (table_->keyed) TakeSnapshot();
      SAKIA_TRY(Deliver(sink, slot_, slot_ + page, [](const Row&) { return true; }));
      slot_ += page;
      if (table_->keyed) SAKIA_TRY(sink.OnCursor(std::to_string(slot_), static_cast<double>(slot_) / kSlots));
    }
    return {};
  }

  bool Includes(uint64_t /*transaction*/, const Position& begin) const override { return begin < position_; }

  Status Fetch(std::span<const std::string_view> keys, CopySink& sink) {
    TakeSnapshot();
    return Deliver(sink, 0, kSlots,
                   [&](const Row& row) { return std::ranges::find(keys, row.key) != keys.end(); });
  }

 private:
  void TakeSnapshot() {
    const std::scoped_lock lock(source_.mutex_);
    source_.Churn();
    snapshot_ = source_.tables_.at(static_cast<size_t>(table_->id));
    position_ = source_.SnapshotPosition();
    source_.Churn();
  }

  Status Deliver(CopySink& sink, size_t first, size_t end,
                 const std::function<bool(const Row&)>& wanted) const {
    if (table_->signature != std::to_string(snapshot_.version))
      return Error(Code::kStale, "the table has changed");
    SAKIA_TRY(sink.OnSnapshot(position_));
    Arena arena;
    for (size_t slot = first; slot < end; ++slot) {
      if (!snapshot_.heap[slot]) continue;
      const Row row = MakeRow(static_cast<size_t>(table_->id), *snapshot_.heap[slot], arena);
      if (wanted(row)) SAKIA_TRY(sink.OnRow(row));
    }
    return {};
  }

  FakeSource& source_;
  const SourceTablePtr table_;
  size_t slot_;
  Table snapshot_;
  Position position_;
};

class FakeSource::Session final : public SourceSession {
 public:
  explicit Session(FakeSource& source) : source_(source) {}

  Result<Position> CreateLog(std::string_view /*name*/) override { return source_.Head(); }
  Result<std::string> Identity() override { return "fake"; }
  Status AwaitVisible(std::span<const uint64_t> /*transactions*/) override { return {}; }

  Result<std::unique_ptr<LogReader>> OpenLog(std::string_view name, std::string_view /*identity*/,
                                             const Position& position) override {
    const std::scoped_lock lock(source_.mutex_);
    Position& confirmed = source_.confirmed_[std::string(name)];
    if (position < confirmed) return Error(Code::kLost, "more was confirmed than was stored");
    return std::make_unique<Reader>(source_, position, confirmed);
  }

  Result<Catalog> ReadCatalog() override {
    const std::scoped_lock lock(source_.mutex_);
    source_.Churn();
    Catalog catalog;
    for (size_t i = 0; i < kNames.size(); ++i) {
      auto table = std::make_shared<SourceTable>();
      table->id = SourceTableId{i};
      table->name = {"public", kNames.at(i)};
      table->columns = {"id", "project", "text"};
      table->column_signatures = table->columns;
      table->keyed = i == kKeyed;
      table->signature = std::to_string(source_.tables_.at(i).version);
      catalog.tables.push_back(table);
    }
    return catalog;
  }

  Result<std::unique_ptr<TableCopy>> OpenCopy(const SourceTablePtr& table, std::string_view cursor,
                                              std::stop_token /*stop*/) override {
    return std::make_unique<Copy>(source_, table, cursor);
  }

  Status Fetch(const SourceTablePtr& table, std::span<const std::string_view> keys, CopySink& sink) override {
    return Copy(source_, table, "").Fetch(keys, sink);
  }

 private:
  FakeSource& source_;
};

FakeSource::FakeSource(uint64_t seed, int transactions) : random_(seed), transactions_left_(transactions) {
  for (Table& table : tables_) table.heap.resize(kSlots);
  std::vector<Change> unlogged;
  for (int i = 0; i < 60; ++i) ChangeSomething(unlogged);
  Commit({});
}

Row FakeSource::MakeRow(size_t table, const Fields& fields, Arena& arena) {
  Row row{arena.Copy(table == kKeyed ? fields[0] : fields[0] + fields[1] + fields[2]), arena.Array<Value>(3)};
  for (size_t i = 0; i < fields.size(); ++i) row.values[i] = Value::Text(arena.Copy(fields.at(i)));
  return row;
}

void FakeSource::Release(int transactions) {
  const std::scoped_lock lock(mutex_);
  released_ += transactions;
}

void FakeSource::Churn() {
  while (transactions_left_ > 0 && released_ > 0 && random_() % 2 == 0) {
    --transactions_left_;
    --released_;
    std::vector<Change> changes;
    for (size_t count = 1 + (random_() % 6); count > 0; --count) ChangeSomething(changes);
    Commit(std::move(changes));
    last_change_ = At((2 * log_.size()) - 1);
  }
}

void FakeSource::ChangeSomething(std::vector<Change>& changes) {
  const size_t index = random_() % 3 == 0 ? 1 : kKeyed;
  Table& table = tables_.at(index);
  const auto pick = [&](const char* prefix, uint64_t choices) {
    return prefix + std::to_string(random_() % (index == kKeyed ? choices : 2));
  };
  const auto has_key = [&](const std::string& key) {
    return index == kKeyed &&
           std::ranges::any_of(table.heap, [&](const auto& row) { return row && (*row)[0] == key; });
  };

  const uint64_t dice = random_() % 300;
  if (dice == 0) {
    std::ranges::fill(table.heap, std::nullopt);
    changes.push_back({Kind::kTruncate, index, table.version});
    return;
  }
  if (dice == 1) {
    for (std::optional<Fields>& row : table.heap) {
      if (row) (*row)[2] += '!';
    }
    changes.push_back({Kind::kDelete, index, ++table.version, {"no such row"}});
    // A keyless table could not log that. Its copies are counted, so give it one to take back.
    if (index != kKeyed) changes.push_back({Kind::kInsert, index, table.version, {}, {"no such row"}});
    return;
  }

  std::optional<Fields>& slot = table.heap[random_() % kSlots];
  Change change{slot ? Kind::kUpdate : Kind::kInsert, index, table.version, slot.value_or(Fields())};
  change.row = change.old;
  if (slot && dice < 60) {
    change.kind = Kind::kDelete;
    slot.reset();
  } else {
    if (!slot || random_() % 4 == 0) change.row[0] = pick("r", 30);
    if (change.row[0] != change.old[0] && has_key(change.row[0])) return;
    change.row[1] = pick("p", 4);
    change.text_left_out = index == kKeyed && slot && random_() % 2 == 0;
    // The writer keeps long values, and has to fetch short ones.
    if (!change.text_left_out)
      change.row[2] = pick("t", 99) + std::string(random_() % 6 == 0 ? 1600 : 0, 'x');
    slot = change.row;
    if (std::optional<Fields>& other = table.heap[random_() % kSlots]; !other) other.swap(slot);
  }
  changes.push_back(std::move(change));
}

void FakeSource::Commit(std::vector<Change> changes) {
  const bool same = !states_.empty() && (changes.empty() || changes.front().kind == Kind::kMark);
  log_.push_back(std::move(changes));
  states_.push_back(same ? states_.back() : std::make_shared<const Rows>(CurrentRows()));
}

Position FakeSource::SnapshotPosition() {
  Position position = At(2 * log_.size());
  Commit({});
  return position;
}

size_t FakeSource::transactions() const {
  const std::scoped_lock lock(mutex_);
  return states_.size();
}

FakeSource::Rows FakeSource::RowsAt(const Position& position) const {
  return RowsAfter((NumberOf(position) - 1) / 2);
}

const FakeSource::Rows& FakeSource::RowsAfter(size_t transaction) const {
  const std::scoped_lock lock(mutex_);
  return *states_.at(transaction);
}

FakeSource::Rows FakeSource::CurrentRows() const {
  Rows rows;
  for (size_t table = 0; table < kNames.size(); ++table) {
    for (const auto& row : tables_.at(table).heap) {
      if (!row) continue;
      std::string text = fmt::format(R"({} {{"id":"{}","project":"{}","text":"{}"}})", kNames.at(table),
                                     (*row)[0], (*row)[1], (*row)[2]);
      if (!rows.contains(text)) rows.insert(std::move(text));
    }
  }
  return rows;
}

bool FakeSource::IsFinal(const Position& position) const {
  const std::scoped_lock lock(mutex_);
  return transactions_left_ == 0 && position >= last_change_;
}

Result<std::unique_ptr<SourceSession>> FakeSource::Connect(const Selection& /*selection*/,
                                                           std::stop_token /*stop*/) {
  return std::make_unique<Session>(*this);
}

Result<Catalog> FakeSource::Inspect(const Selection& /*selection*/) { return Session(*this).ReadCatalog(); }

Result<Position> FakeSource::Head() {
  const std::scoped_lock lock(mutex_);
  Churn();
  return At(2 * log_.size());
}

Status FakeSource::Mark() {
  const std::scoped_lock lock(mutex_);
  Commit({{Kind::kMark}});
  last_change_ = At((2 * log_.size()) - 1);
  return {};
}

}  // namespace sakia
