// Ops, and their encoding as chunks. docs/storage.md gives the layout.
//
// Ids, kinds and checksums come first and are not compressed, so that checksums and compaction plans never
// pay for the rows.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "store/records.h"

namespace sakia {

enum class OpKind : uint8_t { kPut, kRemove, kMove, kClear };

// How a client knows a row within a bucket.
struct RowName {
  std::string_view table;
  std::string_view id;
  std::string_view subkey;

  friend bool operator==(const RowName&, const RowName&) = default;
};

struct Op {
  OpId id{};
  OpKind kind = OpKind::kMove;
  uint32_t checksum = 0;

  // PUT and REMOVE only: the earlier PUT of this row in this bucket, if there was one, and the row.
  OpId supersedes{};
  RowName row;
  std::string_view data;  // PUT only: a JSON object.

  bool has_row() const { return kind == OpKind::kPut || kind == OpKind::kRemove; }
  size_t row_bytes() const { return row.table.size() + row.id.size() + row.subkey.size() + data.size(); }

  friend bool operator==(const Op&, const Op&) = default;
};

// A bucket's history through one op.
struct BucketTotals {
  OpId last_op{};
  uint32_t checksum = 0;
  uint64_t ops = 0;  // A CLEAR counts as all that it stands for.

  // A CLEAR is always its bucket's first op, so it adds up like any other.
  void Add(const Op& op) {
    last_op = op.id;
    checksum += op.checksum;
    ++ops;
  }

  friend bool operator==(const BucketTotals&, const BucketTotals&) = default;
};

// Packs consecutive ops of one bucket into full chunks.
class ChunkWriter {
 public:
  static constexpr size_t kMaxOps = 1000;
  // A chunk closes once its rows come to this.
  static constexpr size_t kFullBytes = size_t{64} << 10;

  // Starts a run of ops that follow `before`. Requires: the previous run was finished.
  void Start(const BucketTotals& before);
  // Copies `op`. Requires: its id is above all before it.
  void Add(const Op& op);
  // Closes the last chunk and hands over all of the run.
  std::vector<Chunk> Finish();

  const BucketTotals& totals() const { return totals_; }
  // Whether the last chunk of the run is still small.
  bool has_small_tail() const;

 private:
  void Close();

  BucketTotals before_;  // Of the open chunk.
  BucketTotals totals_;
  bool hollow_ = true;
  std::string directory_;
  std::string rows_;
  std::vector<Chunk> closed_;
};

// What a chunk holds in place of rows that are kept as an object.
struct RowsReference {
  static constexpr size_t kBytes = 38;

  std::string Encode() const;

  Digest object;
  Digest content;  // A FastDigest.
  uint32_t size = 0;
};

// Decodes one chunk at a time, reusing its buffers.
class ChunkReader {
 public:
  // Reads all but the ops' rows and data. `chunk` must stay in place while it is open. kCorrupt if it is
  // damaged.
  Status Open(const Chunk& chunk);
  // Fills those in. They last until the next Open.
  Status LoadRows();

  const BucketTotals& before() const { return before_; }
  std::span<const Op> ops() const { return ops_; }
  BucketTotals TotalsThrough(OpId op) const;
  size_t row_bytes() const { return row_bytes_; }
  // Whether merging it with a neighbour is worth a rewrite.
  bool is_small() const;

  // A chunk is these two, one after the other.
  std::string_view directory() const { return directory_; }
  std::string_view stored_rows() const { return stored_rows_; }
  // Nothing if it holds its own rows.
  std::optional<RowsReference> reference() const;

 private:
  BucketTotals before_;
  std::vector<Op> ops_;
  size_t row_bytes_ = 0;
  std::string_view directory_;
  std::string_view stored_rows_;
  std::string rows_;
};

// For a store that keeps only these parts of a Chunk.
Chunk StoredChunk(OpId last_op, bool hollow, std::string_view bytes);

}  // namespace sakia
