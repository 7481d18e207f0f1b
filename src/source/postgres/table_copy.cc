#include "source/postgres/table_copy.h"

#include <algorithm>
#include <optional>

#include "base/bytes.h"
#include "source/postgres/catalog.h"

namespace sakia::postgres {
namespace {

// A token that stops when either of two does.
class EitherStop {
 public:
  EitherStop(const std::stop_token& one, const std::stop_token& other)
      : one_(one, Forward{either_}), other_(other, Forward{either_}) {}

  std::stop_token token() const { return either_.get_token(); }

 private:
  struct Forward {
    std::stop_source to;
    void operator()() const { to.request_stop(); }
  };

  std::stop_source either_;
  std::stop_callback<Forward> one_;
  std::stop_callback<Forward> other_;
};

class CopyBase : public TableCopy {
 public:
  CopyBase(const TableAccess& access, const std::stop_token& stop)
      : stop_(access.stop, stop), access_{access.pool, access.selection, access.description, stop_.token()} {}

 protected:
  const TableAccess& access() const { return access_; }

  static Status Deliver(Snapshot& snapshot, std::string_view condition, CopySink& sink) {
    SAKIA_TRY(snapshot.Announce(sink));
    SAKIA_TRY(snapshot.Deliver(condition, [&](const Row& row) { return sink.OnRow(row); }));
    return snapshot.Release();
  }

 private:
  const EitherStop stop_;
  const TableAccess access_;
};

// Reads ranges of pages. A row that nobody changes stays on its page, so it is in exactly one range; and what
// lies past the last page of the first snapshot was written later, so the log has it.
class KeyedCopy final : public CopyBase {
 public:
  KeyedCopy(const TableAccess& access, std::string_view cursor, const std::stop_token& stop)
      : CopyBase(access, stop), saved_(cursor) {}

  Status Run(CopySink& sink) override {
    std::optional<Cursor> cursor;
    if (saved_.empty()) {
      SAKIA_TRY(AwaitWriters(access()));
    } else {
      cursor = Cursor::Decode(saved_);
    }

    do {
      SAKIA_ASSIGN(Snapshot snapshot, Snapshot::Take(access()));
      if (!cursor) cursor = {.file = snapshot.file(), .end_page = snapshot.pages()};
      if (cursor->file != snapshot.file()) return TableChanged(access().table());

      const uint32_t first = cursor->next_page;
      cursor->next_page += std::min(kPagesPerSnapshot, cursor->end_page - first);
      SAKIA_TRY(Deliver(snapshot,
                        fmt::format("ctid >= '({},0)' AND ctid < '({},0)'", first, cursor->next_page), sink));
      SAKIA_TRY(sink.OnCursor(cursor->Encode(), cursor->FractionDone()));
    } while (cursor->next_page < cursor->end_page);
    return {};
  }

  bool Includes(uint64_t, const Position&) const override { return false; }

 private:
  struct Cursor {
    Oid file = 0;
    uint32_t next_page = 0;
    uint32_t end_page = 0;

    // Damaged bytes give a cursor that fits no file.
    static Cursor Decode(std::string_view bytes) {
      ByteReader in(bytes);
      const Cursor cursor{in.Fixed<Oid>(), in.Fixed<uint32_t>(), in.Fixed<uint32_t>()};
      return in.ok() && in.empty() && cursor.next_page <= cursor.end_page ? cursor : Cursor();
    }

    std::string Encode() const {
      std::string bytes;
      for (const uint32_t number : {file, next_page, end_page}) AppendFixed(bytes, number);
      return bytes;
    }

    double FractionDone() const { return end_page == 0 ? 1 : static_cast<double>(next_page) / end_page; }
  };

  const std::string saved_;
};

class KeylessCopy final : public CopyBase {
 public:
  using CopyBase::CopyBase;

  Status Open() {
    SAKIA_TRY(AwaitWriters(access()));
    SAKIA_ASSIGN(Snapshot snapshot, Snapshot::Take(access()));
    visibility_ = snapshot.visibility();
    position_ = snapshot.position();
    snapshot_.emplace(std::move(snapshot));
    return {};
  }

  Status Run(CopySink& sink) override {
    SAKIA_CHECK(snapshot_.has_value());
    Status status = Deliver(*snapshot_, "true", sink);
    snapshot_.reset();  // After a failure too, so that its lock goes.
    return status;
  }

  bool Includes(uint64_t transaction, const Position& begin) const override {
    return ToLsn(begin) < position_ && visibility_.Sees(transaction);
  }

 private:
  std::optional<Snapshot> snapshot_;
  Visibility visibility_;
  Lsn position_ = 0;
};

}  // namespace

Result<std::unique_ptr<TableCopy>> OpenTableCopy(const TableAccess& access, std::string_view cursor,
                                                 const std::stop_token& stop) {
  if (access.table().keyed) return std::make_unique<KeyedCopy>(access, cursor, stop);
  auto copy = std::make_unique<KeylessCopy>(access, stop);
  SAKIA_TRY(copy->Open());
  return copy;
}

}  // namespace sakia::postgres
