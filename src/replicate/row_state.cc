#include "replicate/row_state.h"

#include <algorithm>

#include "base/bytes.h"

namespace sakia {
namespace {

// How a stored placement goes on after its op id.
enum class Form : uint8_t { kInIndex, kIdIsRowKey, kIdFollows };

// Postgres moves values out of line only from rows of about 2 KB, and never ones this short.
constexpr size_t kLargeRow = 1536;
constexpr size_t kShortValue = 24;
// So that a row's state fits a record of any store.
constexpr size_t kMostKept = size_t{8} << 20;

}  // namespace

void EncodeRowState(std::string_view row_key, const RowState& state, std::string& out) {
  UuidText uuid;
  const std::string_view usual_id = RowKeyText(row_key, uuid);
  AppendVarint(out, state.generation);
  AppendVarint(out, state.copies);
  AppendSized(out, state.kept);
  for (const Placement& placement : state.placements) {
    Form form = placement.id == usual_id ? Form::kIdIsRowKey : Form::kIdFollows;
    if (placement.in_index) form = Form::kInIndex;
    AppendFixed(out, Number(placement.definition));
    AppendVarint(out, Number(form));
    if (form != Form::kInIndex) AppendSized(out, placement.table);
    if (form == Form::kIdFollows) AppendSized(out, placement.id);
    AppendDigest(out, placement.key);
    AppendDigest(out, placement.content);
    AppendVarint(out, Number(placement.op));
  }
}

Result<RowState> DecodeRowState(std::string_view row_key, std::string_view bytes, RowStateBuffer& buffer) {
  std::vector<Placement>& placements = buffer.placements;
  placements.clear();
  if (bytes.empty()) return RowState{};
  ByteReader in(bytes);
  RowState state{in.Varint(), static_cast<int64_t>(in.Varint()), in.Sized()};
  while (!in.empty()) {
    Placement& placement = placements.emplace_back();
    placement.definition = DefinitionId{in.Fixed<uint64_t>()};
    const auto form = static_cast<Form>(in.Varint());
    placement.in_index = form == Form::kInIndex;
    if (!placement.in_index) {
      placement.table = in.Sized();
      placement.id = form == Form::kIdFollows ? in.Sized() : RowKeyText(row_key, buffer.id);
    }
    placement.key = ReadDigest(in);
    placement.content = ReadDigest(in);
    placement.op = OpId{in.Varint()};
  }
  if (!in.ok())
    return Error(Code::kCorrupt, "a stored row is damaged. Delete the storage to replicate afresh.");
  state.placements = placements;
  return state;
}

std::string_view KeepValues(std::span<const std::string> columns, std::span<const Value> row, Keep keep,
                            Arena& arena) {
  size_t row_bytes = 0;
  for (const Value& value : row) row_bytes += value.has_bytes() ? value.bytes().size() : 0;
  if (keep == Keep::kNothing || row_bytes > kMostKept || (keep == Keep::kLikely && row_bytes < kLargeRow))
    return {};

  std::string kept;
  for (size_t column = 0; column < row.size(); ++column) {
    const Value& value = row[column];
    if (!value.has_bytes() || (keep == Keep::kLikely && value.bytes().size() <= kShortValue)) continue;
    AppendSized(kept, columns[column]);
    AppendVarint(kept, value.type() == ValueType::kBlob ? 1 : 0);
    AppendSized(kept, value.bytes());
  }
  return arena.Copy(kept);
}

bool RestoreValues(std::string_view kept, std::span<const std::string> columns,
                   std::span<const uint32_t> unchanged, std::span<Value> row) {
  size_t restored = 0;
  for (ByteReader in(kept); !in.empty();) {
    const std::string_view name = in.Sized();
    const bool is_blob = in.Varint() != 0;
    const std::string_view bytes = in.Sized();
    const auto column =
        std::ranges::find_if(unchanged, [&](uint32_t index) { return columns[index] == name; });
    if (column == unchanged.end()) continue;
    row[*column] = is_blob ? Value::Blob(bytes) : Value::Text(bytes);
    ++restored;
  }
  return restored == unchanged.size();
}

}  // namespace sakia
