#include "store/postgres/batch.h"

namespace sakia::postgres {

Statement Batch::AsArrays(Statement statement) const {
  SAKIA_CHECK(!empty());
  const size_t first = statement.parameters.size();
  for (const uint32_t type : types_) {
    // One dimension, no NULLs, the elements' type and count, and the first index.
    statement.parameters.push_back(Joined(1U, 0U, type, static_cast<uint32_t>(size_), 1U));
  }
  for (ByteReader in(bytes_); !in.empty();) {
    const size_t fields = in.Fixed<uint16_t>();
    for (size_t i = 0; i < fields; ++i) {
      const size_t length = ByteReader(in.rest()).Fixed<uint32_t>();
      statement.parameters[first + i] += in.Bytes(sizeof(uint32_t) + length);
    }
  }
  return statement;
}

}  // namespace sakia::postgres
