#include "source/postgres/log_reader.h"

#include <algorithm>
#include <optional>
#include <thread>
#include <tuple>

#include "base/metrics.h"
#include "source/log_support.h"
#include "source/postgres/pgoutput.h"
#include "source/postgres/slots.h"

namespace sakia::postgres {
namespace {

// The timeout is ours so that LogPace suits it. The memory saves large transactions a trip through the disk.
constexpr const char* kStreamSettings =
    "SET wal_sender_timeout = '60s';"
    "SELECT set_config('logical_decoding_work_mem', '256MB', false)"
    " WHERE pg_size_bytes(current_setting('logical_decoding_work_mem')) < pg_size_bytes('256MB')";

// The sender writes each change to the socket by itself, and waking us for each costs both sides more than
// the change does. So this far into a transaction, we let some gather.
constexpr size_t kLargeTransaction = 256;
constexpr std::chrono::microseconds kGatherTime{500};

uint64_t PostgresTime() { return (PreciseNow() - kEpoch).count(); }

class SlotReader final : public LogReader {
 public:
  SlotReader(std::unique_ptr<Connection> stream, Pool& pool, const Selection& selection,
             std::string_view slot, Lsn start, Lsn confirmed, std::stop_token stop, const LogPace& pace)
      : stream_(std::move(stream)),
        pool_(pool),
        slot_(slot),
        stop_(std::move(stop)),
        pace_(pace),
        decoder_(selection, start),
        durable_(confirmed),
        reported_(confirmed) {}

  ~SlotReader() override {
    if (durable_ > reported_) std::ignore = SendStatus(durable_, durable_, /*ask=*/false);
  }

  void Describe(std::span<const SourceTablePtr> tables) override { descriptions_.Set(tables); }

  Status Read(LogBatch& batch, size_t max_bytes, Duration timeout) override {
    const Instant deadline = Now() + std::min<Duration>(timeout, std::chrono::hours(24));
    const size_t events = batch.events.size();
    const auto has_news = [&] { return batch.events.size() > events; };
    if (decoder_.transaction_size() > kLargeTransaction && drained_) std::this_thread::sleep_for(kGatherTime);
    drained_ = false;
    SAKIA_TRY(ReportIfDue());

    while (true) {
      for (auto message = stream_->NextMessage(); !message.empty(); message = stream_->NextMessage()) {
        SAKIA_TRY(Handle({message.data(), message.size()}, batch));
        if (has_news() && batch.bytes() >= max_bytes) return {};
      }
      if (!stream_->copying()) return Ended();

      const Duration wait =
          has_news() ? Duration(0) : Until(std::min(deadline, reported_at_ + pace_.heartbeat));
      SAKIA_ASSIGN(const bool received, stream_->Receive(wait));
      if (received) {
        heard_at_ = Now();
        asked_at_.reset();
        continue;
      }
      drained_ = true;
      if (has_news()) return {};
      SAKIA_TRY(CheckLink());
      SAKIA_TRY(ReportIfDue());
      if (Now() >= deadline) return {};
    }
  }

  Status Confirm(const Position& durable) override {
    durable_ = std::max(durable_, ToLsn(durable));
    return ReportIfDue();
  }

 private:
  Status Handle(std::string_view message, LogBatch& batch) {
    ByteReader in(message);
    const auto type = in.Fixed<uint8_t>();
    if (type == 'w') {
      in.Bytes(8 + 8 + 8);  // Two positions and the time.
      Count(Counter::kBytesReplicated, in.rest().size());
      if (const auto tables = descriptions_.Take()) decoder_.Describe(*tables);
      return decoder_.Decode(in.rest(), batch);
    }

    const auto sent = in.Fixed<Lsn>();
    in.Bytes(8);  // The time.
    const bool wants_answer = in.Fixed<uint8_t>() != 0;
    if (type != 'k' || !in.ok()) return Error(Code::kUnavailable, "Postgres sent a malformed keepalive");
    decoder_.OnKeepalive(sent, batch);
    // A server that is shutting down asks until we have flushed all that it sent or, if we name no flushed
    // position, received it. This lets it go without moving the slot.
    return wants_answer ? SendStatus(sent, /*flushed=*/0, /*ask=*/false) : Status();
  }

  Status Ended() {
    const Status status = stream_->Finish().status();
    return status.ok() ? Error(Code::kUnavailable, "Postgres ended the replication stream")
                       : StreamError(*stream_, status);
  }

  Status ReportIfDue() {
    if (stop_.stop_requested()) return Error(Code::kCancelled, "stopped");
    const Instant now = Now();
    if (now - reported_at_ < (durable_ > reported_ ? pace_.confirm : pace_.heartbeat)) return {};
    const bool ask = now - heard_at_ >= pace_.heartbeat;
    if (ask && !asked_at_) asked_at_ = now;
    reported_at_ = now;
    reported_ = durable_;
    // If the stream has ended, Read has yet to learn why, and that may be kLost.
    std::ignore = SendStatus(durable_, durable_, ask);
    return {};
  }

  Status SendStatus(Lsn received, Lsn flushed, bool ask) {
    std::string message = "r";
    for (const uint64_t number : {received, flushed, flushed, PostgresTime()}) AppendFixed(message, number);
    message.push_back(ask ? 1 : 0);
    return stream_->SendMessage(message);
  }

  // Requires that the socket was just found empty: an answer that came while we paused would be there.
  Status CheckLink() {
    if (!asked_at_ || Now() - *asked_at_ < pace_.answer) return {};
    // A sender can work through a large transaction for minutes without a word.
    SAKIA_ASSIGN(const Pool::Lease connection, pool_.Take(stop_, pace_.answer));
    SAKIA_ASSIGN(const bool busy, SenderIsBusy(*connection, slot_));
    SAKIA_ASSIGN(const bool answered, stream_->Receive(Duration(0)));
    asked_at_.reset();
    if (busy || answered) return {};
    return Error(Code::kUnavailable,
                 "the replication stream has been silent for {} s, so the link is taken for dead",
                 std::chrono::duration_cast<std::chrono::seconds>(Now() - heard_at_).count());
  }

  const std::unique_ptr<Connection> stream_;
  Pool& pool_;
  const std::string slot_;
  const std::stop_token stop_;
  const LogPace pace_;
  PgoutputDecoder decoder_;
  bool drained_ = true;  // Whether the last Read took all that had arrived.

  Lsn durable_;
  Lsn reported_;
  Instant reported_at_ = Now();
  Instant heard_at_ = Now();
  std::optional<Instant> asked_at_;

  PendingDescriptions descriptions_;
};

}  // namespace

Result<std::unique_ptr<LogReader>> OpenLogReader(std::unique_ptr<Connection> stream, Pool& pool,
                                                 const Selection& selection, std::string_view slot, Lsn start,
                                                 const std::stop_token& stop, const LogPace& pace) {
  SAKIA_TRY(stream->Execute(kStreamSettings));
  SAKIA_ASSIGN(const Lsn confirmed, StartStream(*stream, pool, slot, start, stop));
  return std::make_unique<SlotReader>(std::move(stream), pool, selection, slot, start, confirmed, stop, pace);
}

}  // namespace sakia::postgres
