// Checks a sync config, and if it can, checks it against the source too.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "rules/plan.h"
#include "source/source.h"

namespace sakia {

struct Validation {
  std::vector<rules::Diagnostic> diagnostics;  // In file order.
  std::shared_ptr<const rules::Plan> plan;     // Set if it compiles, whatever the source says.
  Result<Catalog> catalog = Catalog();         // Of every table.
};

Validation Validate(std::string_view config, Source& source);

}  // namespace sakia
