// Records as MongoDB's write statements.
#pragma once

#include <vector>

#include "store/mongodb/driver.h"

namespace sakia::mongodb {

// All of `commit` but its stream's own document.
std::vector<Writes> WritesOf(const Commit& commit);

// `edits` are those that apply.
std::vector<Writes> WritesOf(std::span<const BucketEdit* const> edits);

}  // namespace sakia::mongodb
