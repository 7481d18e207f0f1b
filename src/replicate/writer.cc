#include "replicate/writer.h"

#include <array>
#include <charconv>

#include "base/bytes.h"

namespace sakia {
namespace {

constexpr size_t kPrefetchBytes = size_t{8} << 20;
constexpr size_t kScanRows = 10'000;
constexpr size_t kCachedHeads = 50'000;
constexpr size_t kMaxHeadKey = 200;

// Clients only add checksums up. Mixing in the id makes a missing or repeated op show, whatever it holds.
uint32_t Checksum(OpId id, const Digest& content) {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  return static_cast<uint32_t>(((Number(id) ^ content.low) * kGoldenRatio) >> 32);
}

// Reads are not fenced, so a job that was paused past its lease may meet its successor's ops before it tries
// to write.
Status CheckPrecedes(OpId stored, OpId ours) {
  return stored < ours ? Status() : Error(Code::kFenced, "another job has taken over");
}

// A bucket's ops lie all over the batch, so each would otherwise wait for memory.
void Warm(std::span<const Op* const> coming) {
  constexpr size_t kAhead = 4;
  constexpr size_t kCacheLine = 64;
  constexpr size_t kMostBytes = 512;
  if (coming.size() <= 2 * kAhead) return;
  __builtin_prefetch(&coming[2 * kAhead]->id);
  __builtin_prefetch(&coming[2 * kAhead]->data);
  const Op& op = *coming[kAhead];
  __builtin_prefetch(op.row.id.data());
  for (size_t at = 0; at < std::min(op.data.size(), kMostBytes); at += kCacheLine)
    __builtin_prefetch(&op.data[at]);
}

}  // namespace

Writer::Writer(Store& store, const Fence& fence, ResumePoint resume)
    : store_(store), fence_(fence), durable_(std::move(resume)), ids_(store, fence) {}

Status Writer::Prefetch(std::span<const RowId> rows) {
  std::vector<RowId> missing;
  for (const RowId& row : rows) {
    if (rows_.contains(row)) continue;
    if (sent_ && sent_->rows.contains(row)) {
      rows_.emplace(RowId{row.table, arena_.Copy(row.key)},
                    CachedRow{arena_.Copy(sent_->rows.at(row).state)});
    } else {
      missing.push_back(row);
    }
  }
  if (missing.empty()) return {};
  SAKIA_ASSIGN(const auto snapshot, store_.Read());
  SAKIA_ASSIGN(const auto states, snapshot->Rows(fence_.stream, missing, kPrefetchBytes));
  for (size_t i = 0; i < missing.size(); ++i) {
    if (!states[i]) continue;
    rows_.try_emplace({missing[i].table, arena_.Copy(missing[i].key)}, CachedRow{arena_.Copy(*states[i])});
  }
  return {};
}

Result<RowState> Writer::Find(const RowId& row) {
  auto found = rows_.find(row);
  if (found == rows_.end()) {
    SAKIA_TRY(Prefetch({&row, 1}));
    found = rows_.find(row);
  }
  return DecodeRowState(found->first.key, found->second.state, found_);
}

Result<std::vector<RowRecord>> Writer::Scan(const RowId& from) {
  SAKIA_ASSIGN(const auto snapshot, store_.Read());
  return snapshot->ScanRows(fence_.stream, from, kScanRows);
}

Status Writer::Change(const RowId& row, const RowState& old, const RowState& now) {
  SAKIA_CHECK(now.generation != 0 || now.placements.empty());
  if (old.generation == 0 && now.generation == 0) return {};

  auto was = old.placements.begin();
  for (Placement& placement : now.placements) {
    for (; was != old.placements.end() && was->Where() < placement.Where(); ++was) {
      SAKIA_TRY(Emit(row, &*was, nullptr));
    }
    const bool stays = was != old.placements.end() && was->Where() == placement.Where();
    SAKIA_TRY(Emit(row, stays ? &*was++ : nullptr, &placement));
  }
  for (; was != old.placements.end(); ++was) SAKIA_TRY(Emit(row, &*was, nullptr));

  scratch_.clear();
  if (now.generation != 0) EncodeRowState(row.key, now, scratch_);
  const auto [entry, added] = rows_.try_emplace({row.table, arena_.Copy(row.key)});
  CachedRow& cached = entry->second;
  if (!added && cached.state == scratch_) return {};
  cached.state = arena_.Copy(scratch_);
  if (std::exchange(cached.changed, true)) return {};
  cached.is_new = old.generation == 0;
  ++changed_rows_;
  return {};
}

Status Writer::Emit(const RowId& row, const Placement* old, Placement* now) {
  if (old != nullptr && now != nullptr && old->content == now->content) {
    now->op = old->op;
    return {};
  }
  SAKIA_ASSIGN(const OpId id, ids_.Next());
  if (old != nullptr) SAKIA_TRY(CheckPrecedes(old->op, id));
  if (now != nullptr) now->op = id;

  const Placement& place = now != nullptr ? *now : *old;
  if (!place.in_index) {
    EmitOp(row, id, old, now);
    return {};
  }
  scratch_.clear();
  AppendFixed(scratch_, Number(row.table));
  const ParameterId entry{{place.definition, place.key}, SecureDigest(scratch_.append(row.key)), id};
  parameters_.push_back(
      {entry, now != nullptr ? arena_.Copy(now->data) : std::string_view(), old != nullptr});
  return {};
}

void Writer::EmitOp(const RowId& row, OpId id, const Placement* old, const Placement* now) {
  const Placement& place = now != nullptr ? *now : *old;
  const auto [number, added] = bucket_numbers_.try_emplace({place.definition, place.key}, buckets_.size());
  if (added) buckets_.push_back({number->first, op_arena_.Copy(place.key_text.substr(0, kMaxHeadKey))});
  ++buckets_[number->second].ops;

  const Op op{
      .id = id,
      .kind = now != nullptr ? OpKind::kPut : OpKind::kRemove,
      .checksum = Checksum(id, place.content),
      .supersedes = old != nullptr ? old->op : kNoOp,
      .row = {KeepUnlessSame(place.table, last_kept_.row.table), KeepUnlessSame(place.id, last_kept_.row.id),
              KeepUnlessSame(Subkey(row, place.id), last_kept_.row.subkey)},
      .data = now != nullptr ? KeepUnlessSame(now->data, last_kept_.data) : std::string_view(),
  };
  ops_.push_back({op, number->second});
}

// Keeps apart source rows that give the same client id. Where that id is the row's key, the table is enough:
// no other row of it can say the same. Otherwise a digest stands for the key, which the client may not be
// meant to see.
std::string_view Writer::Subkey(const RowId& row, std::string_view client_id) {
  std::array<char, 16> digits{};
  scratch_.assign(digits.data(), std::to_chars(digits.begin(), digits.end(), Number(row.table), 36).ptr);
  if (UuidText uuid; client_id == RowKeyText(row.key, uuid)) return scratch_;
  std::string digest;
  AppendDigest(digest, SecureDigest(row.key));
  return scratch_.append("/").append(Base64Url(digest));
}

std::string_view Writer::KeepUnlessSame(std::string_view bytes, std::string_view& last_kept) {
  if (bytes != last_kept) last_kept = op_arena_.Copy(bytes);
  return last_kept;
}

size_t Writer::pending_bytes() const {
  // Each record is held again, with its key, while the store writes it.
  constexpr size_t kPerRecord = 128;
  constexpr size_t kPerBucket = 768;
  return arena_.used() + op_arena_.used() + (ops_.size() * sizeof(PendingOp)) +
         ((rows_.size() + (2 * parameters_.size())) * kPerRecord) + (buckets_.size() * kPerBucket);
}

Status Writer::LoadHeads() {
  if (heads_.size() > kCachedHeads) {
    SAKIA_TRY(Await());  // Until then the store lacks some of these.
    heads_.clear();
  }
  std::vector<BucketId> missing;
  for (const PendingBucket& bucket : buckets_) {
    if (!heads_.contains(bucket.id)) missing.push_back(bucket.id);
  }
  if (missing.empty()) return {};
  SAKIA_ASSIGN(const auto snapshot, store_.Read());
  SAKIA_ASSIGN(std::vector<BucketHead> heads, snapshot->Heads(missing));
  for (size_t i = 0; i < missing.size(); ++i) heads_.emplace(missing[i], std::move(heads[i]));
  return {};
}

Result<std::vector<Commit::Append>> Writer::BuildAppends() {
  SAKIA_TRY(LoadHeads());

  // A counting sort groups the ops by bucket and keeps them in id order.
  std::vector<size_t> next_place;
  next_place.reserve(buckets_.size());
  size_t total = 0;
  for (const PendingBucket& bucket : buckets_) next_place.push_back(std::exchange(total, total + bucket.ops));
  std::vector<const Op*> grouped(ops_.size());
  for (const PendingOp& pending : ops_) grouped[next_place[pending.bucket]++] = &pending.op;

  std::vector<Commit::Append> appends;
  appends.reserve(buckets_.size());
  std::span<const Op*> rest(grouped);
  for (const PendingBucket& bucket : buckets_) {
    BucketHead& head = heads_.at(bucket.id);
    SAKIA_TRY(CheckPrecedes(head.last_op, rest.front()->id));
    if (head.last_op == kNoOp) head.key = bucket.key;
    chunk_writer_.Start({head.last_op, head.checksum, head.ops});
    for (size_t i = 0; i < bucket.ops; ++i) {
      Warm(rest.subspan(i));
      const Op* op = rest[i];
      chunk_writer_.Add(*op);
      head.removes += op->kind == OpKind::kRemove ? 1 : 0;
      head.superseding_ops += op->supersedes != kNoOp ? 1 : 0;
      head.bytes += op->row_bytes();
    }
    rest = rest.subspan(bucket.ops);

    std::vector<Chunk> chunks = chunk_writer_.Finish();
    head.last_op = chunk_writer_.totals().last_op;
    head.checksum = chunk_writer_.totals().checksum;
    head.ops = chunk_writer_.totals().ops;
    head.chunks += chunks.size();
    appends.push_back({bucket.id, head, std::move(chunks)});
  }
  // Clearing a table costs its capacity, so one large batch must not slow the small ones after it.
  bucket_numbers_ = decltype(bucket_numbers_)(bucket_numbers_.size());
  buckets_.clear();
  ops_.clear();
  last_kept_ = {};
  op_arena_.Reset();
  return appends;
}

Status Writer::Flush(Commit commit) {
  SAKIA_TRY(FlushAside(std::move(commit), std::launch::deferred));
  return Await();
}

Status Writer::FlushAside(Commit commit, std::launch launch) {
  SAKIA_ASSIGN(commit.buckets, BuildAppends());
  SAKIA_TRY(Await());
  commit.previous_resume = durable_;
  commit.follows = std::exchange(flushed_through_, ids_.last());
  commit.parameters = std::exchange(parameters_, {});
  commit.rows.reserve(std::exchange(changed_rows_, 0));
  for (const auto& [row, cached] : rows_) {
    const bool came_and_went = cached.is_new && cached.state.empty();
    if (cached.changed && !came_and_went) commit.rows.push_back({row, cached.state, cached.is_new});
  }
  sent_ = std::make_unique<Sent>(
      Sent{std::exchange(arena_, {}), std::exchange(rows_, Rows(rows_.size())), std::move(commit)});
  sent_->outcome = std::async(launch, &Store::Write, &store_, fence_, std::cref(sent_->commit));
  return {};
}

Status Writer::Poll() {
  return sent_ && sent_->outcome.wait_for(Duration::zero()) != std::future_status::timeout ? Await()
                                                                                           : Status();
}

Status Writer::Await() {
  if (!sent_) return {};
  const std::unique_ptr<Sent> sent = std::move(sent_);
  SAKIA_TRY(sent->outcome.get());
  durable_ = sent->commit.stream.resume;
  return ids_.TopUp();
}

}  // namespace sakia
