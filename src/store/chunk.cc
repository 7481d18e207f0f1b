#include "store/chunk.h"

#include <zstd.h>

#include <memory>

#include "base/bytes.h"

namespace sakia {
namespace {

constexpr int kCompressionLevel = 1;
// A row or two hardly compresses, and small commits are the ones that someone is waiting for.
constexpr size_t kSmallestCompressed = 1024;

// No zstd frame begins with it.
constexpr std::string_view kReferenceMark = "S3";

bool IsSmall(size_t ops, size_t row_bytes) {
  return ops < ChunkWriter::kMaxOps / 2 && row_bytes < ChunkWriter::kFullBytes / 2;
}

// Rows are stored compressed exactly when that makes them shorter, so their length tells which.
std::string_view Compress(std::string_view rows) {
  if (rows.size() < kSmallestCompressed) return rows;
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                                  ZSTD_freeCCtx);
  thread_local std::string buffer;
  if (buffer.size() < rows.size()) buffer.resize(rows.size());
  const size_t size = ZSTD_compressCCtx(context.get(), buffer.data(), rows.size() - 1, rows.data(),
                                        rows.size(), kCompressionLevel);
  return ZSTD_isError(size) != 0 ? rows : std::string_view(buffer.data(), size);
}

bool Decompress(std::string_view stored, size_t size, std::string& buffer) {
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                                  ZSTD_freeDCtx);
  if (ZSTD_getFrameContentSize(stored.data(), stored.size()) != size) return false;
  if (buffer.size() < size) buffer.resize(size);
  return ZSTD_decompressDCtx(context.get(), buffer.data(), buffer.size(), stored.data(), stored.size()) ==
         size;
}

Status Damaged() {
  return Error(Code::kCorrupt, "a stored chunk is damaged. Delete the storage to replicate afresh.");
}

}  // namespace

void ChunkWriter::Start(const BucketTotals& before) {
  SAKIA_CHECK(directory_.empty() && closed_.empty());
  before_ = totals_ = before;
}

void ChunkWriter::Add(const Op& op) {
  SAKIA_CHECK(op.id > totals_.last_op && op.supersedes < op.id);
  SAKIA_CHECK(op.kind != OpKind::kClear || totals_.last_op == kNoOp);
  AppendVarint(directory_, (Number(op.id) - Number(totals_.last_op)) << 2 | Number(op.kind));
  AppendFixed(directory_, op.checksum);
  if (op.has_row()) {
    AppendVarint(directory_, op.supersedes == kNoOp ? 0 : Number(op.id) - Number(op.supersedes));
    AppendSized(rows_, op.row.table);
    AppendSized(rows_, op.row.subkey);
    AppendSized(rows_, op.row.id);
    AppendSized(rows_, op.data);
  }
  hollow_ = hollow_ && op.kind == OpKind::kMove;
  totals_.Add(op);
  if (totals_.ops - before_.ops == kMaxOps || rows_.size() >= kFullBytes) Close();
}

bool ChunkWriter::has_small_tail() const {
  return !directory_.empty() && IsSmall(totals_.ops - before_.ops, rows_.size());
}

std::vector<Chunk> ChunkWriter::Finish() {
  if (!directory_.empty()) Close();
  return std::exchange(closed_, {});
}

void ChunkWriter::Close() {
  constexpr size_t kHeaderBytes = 32;
  const std::string_view stored = Compress(rows_);
  Chunk& chunk = closed_.emplace_back(Chunk{before_.last_op, totals_.last_op, hollow_, {}});
  chunk.bytes.reserve(kHeaderBytes + directory_.size() + stored.size());
  AppendVarint(chunk.bytes, Number(before_.last_op));
  AppendFixed(chunk.bytes, before_.checksum);
  AppendVarint(chunk.bytes, before_.ops);
  AppendVarint(chunk.bytes, totals_.ops - before_.ops);
  AppendVarint(chunk.bytes, rows_.size());
  chunk.bytes.append(directory_).append(stored);

  before_ = totals_;
  hollow_ = true;
  directory_.clear();
  rows_.clear();
}

std::string RowsReference::Encode() const {
  std::string bytes(kReferenceMark);
  AppendDigest(bytes, object);
  AppendDigest(bytes, content);
  AppendFixed(bytes, size);
  return bytes;
}

std::optional<RowsReference> ChunkReader::reference() const {
  if (stored_rows_.size() == row_bytes_ || !stored_rows_.starts_with(kReferenceMark)) return std::nullopt;
  ByteReader in(stored_rows_.substr(kReferenceMark.size()));
  return RowsReference{ReadDigest(in), ReadDigest(in), in.Fixed<uint32_t>()};
}

Status ChunkReader::Open(const Chunk& chunk) {
  ByteReader in(chunk.bytes);
  before_ = {OpId{in.Varint()}, in.Fixed<uint32_t>(), in.Varint()};
  const uint64_t count = in.Varint();
  row_bytes_ = in.Varint();
  if (count == 0 || count > in.rest().size()) return Damaged();

  ops_.clear();
  uint64_t id = Number(before_.last_op);
  for (uint64_t i = 0; i < count; ++i) {
    const uint64_t step_and_kind = in.Varint();
    id += step_and_kind >> 2;
    Op& op = ops_.emplace_back(Op{OpId{id}, static_cast<OpKind>(step_and_kind & 3), in.Fixed<uint32_t>()});
    if (!op.has_row()) continue;
    if (const uint64_t distance = in.Varint(); distance != 0) op.supersedes = OpId{id - distance};
  }
  stored_rows_ = in.rest();
  directory_ = std::string_view(chunk.bytes).substr(0, chunk.bytes.size() - stored_rows_.size());
  const bool intact = in.ok() && before_.last_op == chunk.after && OpId{id} == chunk.last_op;
  return intact ? Status() : Damaged();
}

Status ChunkReader::LoadRows() {
  if (reference()) {
    return Error(Code::kMisconfigured,
                 "some rows are kept in object storage, and this config has no `storage.object_storage`. Put "
                 "it back.");
  }
  const bool compressed = stored_rows_.size() != row_bytes_;
  if (compressed && !Decompress(stored_rows_, row_bytes_, rows_)) return Damaged();
  ByteReader in(compressed ? std::string_view(rows_.data(), row_bytes_) : stored_rows_);
  for (Op& op : ops_) {
    if (!op.has_row()) continue;
    op.row.table = in.Sized();
    op.row.subkey = in.Sized();
    op.row.id = in.Sized();
    op.data = in.Sized();
  }
  return in.ok() && in.empty() ? Status() : Damaged();
}

BucketTotals ChunkReader::TotalsThrough(OpId op) const {
  BucketTotals totals = before_;
  for (size_t i = 0; i < ops_.size() && ops_[i].id <= op; ++i) totals.Add(ops_[i]);
  return totals;
}

bool ChunkReader::is_small() const { return IsSmall(ops_.size(), row_bytes_); }

Chunk StoredChunk(OpId last_op, bool hollow, std::string_view bytes) {
  return {OpId{ByteReader(bytes).Varint()}, last_op, hollow, std::string(bytes)};
}

}  // namespace sakia
