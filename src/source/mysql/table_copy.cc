#include "source/mysql/table_copy.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/metrics.h"
#include "source/mysql/history.h"
#include "source/mysql/row_builder.h"
#include "source/mysql/wire.h"

namespace sakia::mysql {
namespace {

constexpr uint64_t kPageRows = 50'000;
constexpr std::chrono::seconds kPatience{60};
constexpr int kTriesForExactSnapshot = 2000;

// Adding zero gives an enum's number, drops ZEROFILL's padding, and prints a float in full.
std::string Selected(const Field& field) {
  if (field.is_float()) return QuoteName(field.name) + " + 0e0";
  if (field.type == Type::kSet) return fmt::format("CAST({} AS UNSIGNED)", QuoteName(field.name));
  return QuoteName(field.name) + (field.is_numeric() ? " + 0" : "");
}

// An expression that sorts as this cell does in its column.
std::string Literal(const Field& field, std::string_view cell) {
  if (field.type == Type::kBit) return std::to_string(BigEndian(cell));
  if (field.is_numeric() && cell.find_first_not_of("0123456789+-.e") == std::string_view::npos)
    return std::string(cell) + (field.is_float() && cell.find('e') == std::string_view::npos ? "e0" : "");
  if (field.charset.empty() || field.is_numeric())
    return fmt::format("{} X'{}'", field.is_binary ? "_binary" : "_ascii", Hex(cell));
  return fmt::format("CONVERT(X'{}' USING {}) COLLATE {}", Hex(cell), QuoteName(field.charset),
                     QuoteName(field.collation));
}

// A cursor is the number of rows read so far, and then the cells of the last one's key.
class MysqlCopy final : public TableCopy {
 public:
  MysqlCopy(std::unique_ptr<Connection> connection, SourceTablePtr table, std::string_view cursor)
      : connection_(std::move(connection)), described_(std::move(table)), table_(AsTable(*described_)) {
    ByteReader in(cursor);
    rows_read_ = in.Varint();
    while (!in.empty()) last_key_.emplace_back(in.Sized());
  }

  // If nothing committed around its start, the snapshot holds exactly what had before.
  Status TakeExactSnapshot() {
    for (int tries = 0; tries < kTriesForExactSnapshot; ++tries) {
      SAKIA_ASSIGN(const GtidSet before, Executed(*connection_));
      SAKIA_TRY(TakeSnapshot());
      if (transactions_ == before.size()) return {};
    }
    return Error(Code::kUnavailable,
                 "{} has no key, and can be copied only from a moment between two commits, which never came. "
                 "Give it a primary key.",
                 QuoteName(table_.name));
  }

  bool Includes(uint64_t transaction, const Position& /*begin*/) const override {
    return transaction <= transactions_;
  }

  Status Run(CopySink& sink) override {
    Status status = Deliver(sink);
    // The table is gone, has lost a column, or has been rebuilt.
    const std::array<unsigned, 4> stale = {1049, 1146, 1054, 1412};
    return std::ranges::count(stale, connection_->error_number()) > 0
               ? Error(Code::kStale, "the table has been altered")
               : status;
  }

 private:
  Status TakeSnapshot() {
    SAKIA_TRY(connection_->Query("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY").status());
    SAKIA_ASSIGN(const GtidSet seen, Settled(*connection_));
    transactions_ = seen.size();
    return {};
  }

  Status Deliver(CopySink& sink) {
    // Text comes as it is stored, which is how the log has it.
    SAKIA_TRY(connection_->Query("SET character_set_results = NULL").status());
    while (true) {
      if (table_.keyed) SAKIA_TRY(TakeSnapshot());
      SAKIA_TRY(sink.OnSnapshot(PositionAt(transactions_)));
      const uint64_t page_end = rows_read_ + kPageRows;
      size_t bytes = 0;
      SAKIA_TRY(connection_->Each(NextPage(), [&](std::span<const Cell> cells) {
        for (const Cell& cell : cells) bytes += cell.value_or("").size();
        if (++rows_read_ == page_end && table_.keyed) NoteKey(cells);
        arena_.Reset();
        return sink.OnRow(BuildRow(table_, cells, arena_));
      }));
      Count(Counter::kBytesReplicated, bytes);
      // An open transaction would hold up DDL.
      SAKIA_TRY(connection_->Query("COMMIT").status());
      if (!table_.keyed || rows_read_ < page_end) return {};
      SAKIA_TRY(ReportPlace(sink));
    }
  }

  std::string NextPage() const {
    std::vector<std::string> selected;
    std::ranges::transform(table_.fields, std::back_inserter(selected), Selected);
    std::string sql = fmt::format("SELECT {} FROM {}", fmt::join(selected, ", "), QuoteName(table_.name));
    if (!table_.keyed) return sql;
    // Spelled out, since a comparison of rows would not use the index.
    std::vector<std::string> order;
    std::string equal;
    for (size_t part = 0; part < table_.key.size(); ++part) {
      const Field& field = table_.fields[table_.key[part]];
      order.push_back(QuoteName(field.name));
      if (last_key_.empty()) continue;
      const std::string last = Literal(field, last_key_.at(part));
      sql += fmt::format(" {} {}{} > {}", part == 0 ? "WHERE" : "OR", equal, order.back(), last);
      equal += fmt::format("{} = {} AND ", order.back(), last);
    }
    return fmt::format("{} ORDER BY {} LIMIT {}", sql, fmt::join(order, ", "), kPageRows);
  }

  void NoteKey(std::span<const Cell> cells) {
    last_key_.clear();
    for (const size_t place : table_.key) last_key_.emplace_back(cells[place].value_or(""));
  }

  Status ReportPlace(CopySink& sink) const {
    std::string cursor;
    AppendVarint(cursor, rows_read_);
    for (const std::string& cell : last_key_) AppendSized(cursor, cell);
    return sink.OnCursor(cursor, static_cast<double>(rows_read_) /
                                     static_cast<double>(std::max(rows_read_, table_.estimated_rows)));
  }

  const std::unique_ptr<Connection> connection_;
  const SourceTablePtr described_;
  const Table& table_;
  Arena arena_;
  uint64_t transactions_ = 0;  // No more than these are in the snapshot.
  uint64_t rows_read_ = 0;
  std::vector<std::string> last_key_;
};

}  // namespace

Result<std::unique_ptr<TableCopy>> OpenTableCopy(const MysqlOptions& options, const SourceTablePtr& table,
                                                 std::string_view cursor,
                                                 const std::vector<std::stop_token>& stops) {
  SAKIA_ASSIGN(auto connection, Connection::Open(options, kPatience, stops));
  auto copy = std::make_unique<MysqlCopy>(std::move(connection), table, cursor);
  if (!table->keyed) SAKIA_TRY(copy->TakeExactSnapshot());
  return copy;
}

}  // namespace sakia::mysql
