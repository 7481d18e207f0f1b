// What the writer remembers of a source row: enough to take back all that the row has put out.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "base/arena.h"
#include "base/status.h"
#include "base/value.h"
#include "replicate/row_key.h"
#include "store/records.h"

namespace sakia {

// One place where a row is: in a bucket, or under a lookup of a parameter index.
struct Placement {
  DefinitionId definition{};
  Digest key;
  bool in_index = false;
  std::string_view table;  // Buckets only: the client's table and row id.
  std::string_view id;

  Digest content;  // Of `data`.
  OpId op{};       // The op that put it there.

  // Not stored.
  std::string_view key_text;
  std::string_view data;

  auto Where() const { return std::tie(definition, key, table, id); }
};

struct RowState {
  // The table's backfill that was the latest when this was written. Zero for a row that is not stored.
  uint64_t generation = 0;
  // Keyless tables: how many equal rows there are. Negative while the log is ahead of the copy.
  int64_t copies = 0;
  // Values that a later update might leave out; see KeepValues.
  std::string_view kept;
  // In order of Where().
  std::span<Placement> placements;
};

struct RowStateBuffer {
  std::vector<Placement> placements;
  UuidText id{};
};

void EncodeRowState(std::string_view row_key, const RowState& state, std::string& out);
// The result points into the arguments. Empty `bytes` give a zero state.
Result<RowState> DecodeRowState(std::string_view row_key, std::string_view bytes, RowStateBuffer& buffer);

enum class Keep : uint8_t {
  kNothing,
  kLikely,  // Those that a source may have stored out of line. A wrong guess only costs a fetch.
  kAll,     // For a row that is known to have such values.
};

// They are kept by name, since a deploy may change which columns are read.
std::string_view KeepValues(std::span<const std::string> columns, std::span<const Value> row, Keep keep,
                            Arena& arena);
// Fills in the `unchanged` values of `row`, pointing into `kept`. False if any was not kept.
bool RestoreValues(std::string_view kept, std::span<const std::string> columns,
                   std::span<const uint32_t> unchanged, std::span<Value> row);

}  // namespace sakia
