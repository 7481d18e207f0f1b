#include "source/mysql/binlog_reader.h"

#include <zlib.h>
#include <zstd.h>

#include "base/metrics.h"
#include "base/random.h"
#include "source/log_support.h"
#include "source/mysql/binlog_decoder.h"
#include "source/mysql/connection.h"
#include "source/mysql/wire.h"

namespace sakia::mysql {
namespace {

// The server sends a heartbeat whenever it has been idle this long, so a read never waits longer, and a link
// that is silent for much longer is dead.
constexpr std::chrono::nanoseconds kHeartbeat = std::chrono::milliseconds(250);
constexpr std::chrono::seconds kPatience{15};

constexpr unsigned kCannotReadBinlog = 1236;
constexpr size_t kChecksumBytes = 4;

Status Damaged() { return Error(Code::kUnavailable, "MySQL sent a damaged binlog event"); }

// The events of one compressed transaction, which may be far larger than it, one at a time.
class Payload {
 public:
  // `body` lasts until it is empty.
  Status Open(std::string_view body) {
    constexpr uint64_t kCompressionField = 2;
    ByteReader in(body);
    for (uint64_t field = 0; (field = ReadPacked(in)) != 0;) {
      ByteReader value(in.Bytes(ReadPacked(in)));
      if (field == kCompressionField) compressed_ = ReadPacked(value) == 0;
    }
    input_ = {in.rest().data(), in.rest().size(), 0};
    ZSTD_DCtx_reset(context_.get(), ZSTD_reset_session_only);
    return in.ok() ? Status() : Damaged();
  }

  // Nothing at its end. An event lasts until the next call.
  Result<std::optional<std::string_view>> Next() {
    constexpr size_t kSizeAt = 9;
    event_.clear();
    if (input_.size == 0) return std::nullopt;
    SAKIA_TRY(Fill(kEventHeaderBytes));
    if (event_.empty()) {
      input_ = {};
      return std::nullopt;
    }
    const size_t size =
        event_.size() < kEventHeaderBytes ? 0 : LittleEndian(std::string_view(event_).substr(kSizeAt, 4));
    if (size < kEventHeaderBytes) return Damaged();
    SAKIA_TRY(Fill(size));
    if (event_.size() != size) return Damaged();
    return event_;
  }

 private:
  // Up to `size` in all.
  Status Fill(size_t size) {
    if (!compressed_) {
      const std::string_view more = std::string_view(static_cast<const char*>(input_.src), input_.size)
                                        .substr(input_.pos, size - event_.size());
      event_ += more;
      input_.pos += more.size();
      return {};
    }
    ZSTD_outBuffer out{nullptr, size, event_.size()};
    event_.resize(size);
    out.dst = event_.data();
    for (size_t progress = SIZE_MAX; out.pos < size && progress != out.pos + input_.pos;) {
      progress = out.pos + input_.pos;
      if (ZSTD_isError(ZSTD_decompressStream(context_.get(), &out, &input_)) != 0) return Damaged();
    }
    event_.resize(out.pos);
    return {};
  }

  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
  bool compressed_ = true;
  ZSTD_inBuffer input_{};
  std::string event_;
};

class BinlogReader final : public LogReader {
 public:
  BinlogReader(std::unique_ptr<Connection> connection, const Selection& selection, GtidSet done)
      : connection_(std::move(connection)), decoder_(selection, std::move(done)) {}

  void Describe(std::span<const SourceTablePtr> tables) override { descriptions_.Set(tables); }
  bool has_marks() const override { return false; }

  Status Read(LogBatch& batch, size_t max_bytes, Duration /*timeout*/) override {
    do {
      SAKIA_ASSIGN(const std::string_view event, NextEvent());
      if (const auto tables = descriptions_.Take()) decoder_.Describe(*tables);
      SAKIA_TRY(decoder_.Decode(event, batch));
    } while (batch.bytes() < max_bytes && (decoder_.in_transaction() || connection_->has_input()));
    return {};
  }

  // The server's first reply says whether it has the transactions.
  Status Start() { return Receive().status(); }

 private:
  Result<std::string_view> NextEvent() {
    while (true) {
      SAKIA_ASSIGN(const std::optional<std::string_view> inner, payload_.Next());
      if (inner) return *inner;
      SAKIA_ASSIGN(const std::string_view event, Receive());
      if (static_cast<EventType>(event[4]) != EventType::kCompressed) return event;
      SAKIA_TRY(payload_.Open(event.substr(kEventHeaderBytes)));
    }
  }

  // Less its checksum.
  Result<std::string_view> Receive() {
    const Result<std::string_view> received = connection_->NextEvent();
    if (connection_->error_number() == kCannotReadBinlog)
      return Error(Code::kLost, "{}. To keep more of the binlog, raise binlog_expire_logs_seconds.",
                   received.status().message());
    SAKIA_TRY(received.status());
    std::string_view event = *received;
    Count(Counter::kBytesReplicated, event.size());
    if (event.size() < kEventHeaderBytes) return Damaged();
    // Each file begins by saying whether its events have checksums.
    if (static_cast<EventType>(event[4]) == EventType::kFormat) {
      has_checksums_ = event[event.size() - kChecksumBytes - 1] == 1;
      return event;
    }
    if (!has_checksums_ || !decoder_.in_transaction()) return event;
    if (event.size() < kEventHeaderBytes + kChecksumBytes) return Damaged();
    const uint64_t checksum = LittleEndian(event.substr(event.size() - kChecksumBytes));
    event.remove_suffix(kChecksumBytes);
    if (crc32_z(0, reinterpret_cast<const Bytef*>(event.data()), event.size()) != checksum) return Damaged();
    return event;
  }

  const std::unique_ptr<Connection> connection_;
  BinlogDecoder decoder_;
  PendingDescriptions descriptions_;
  Payload payload_;
  bool has_checksums_ = false;
};

std::string RequestFor(const GtidSet& done) {
  constexpr uint64_t kByGtid = 4;
  constexpr uint64_t kFirstOffset = 4;
  const std::string set = done.Encode();
  std::string request;
  AppendLittle(request, kByGtid, 2);
  // A replica's id must be its own, and two streams may read at once.
  AppendLittle(request, RandomNumber() | uint64_t{1} << 31, 4);
  AppendLittle(request, 0, 4);  // No file name.
  AppendLittle(request, kFirstOffset, 8);
  AppendLittle(request, set.size(), 4);
  return request + set;
}

}  // namespace

Result<std::unique_ptr<LogReader>> OpenBinlog(const MysqlOptions& options, const Selection& selection,
                                              const GtidSet& done, const std::stop_token& stop) {
  SAKIA_ASSIGN(auto connection, Connection::Open(options, kPatience, {stop}));
  // Servers before 8.0.26 know only the older names.
  for (const char* role : {"master", "source"}) {
    SAKIA_TRY(connection
                  ->Query(fmt::format(
                      "SET @{0}_binlog_checksum = @@GLOBAL.binlog_checksum, @{0}_heartbeat_period = {1}",
                      role, kHeartbeat.count()))
                  .status());
  }
  SAKIA_TRY(connection->RequestBinlog(RequestFor(done)));
  auto reader = std::make_unique<BinlogReader>(std::move(connection), selection, done);
  SAKIA_TRY(reader->Start());
  return reader;
}

}  // namespace sakia::mysql
