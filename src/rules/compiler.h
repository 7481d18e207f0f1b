// Document -> program. Each query is parsed, flattened, split into branches and chained, in that order.
#pragma once

#include <memory>
#include <string_view>

#include "rules/document.h"
#include "rules/program.h"
#include "rules/reporter.h"

namespace sakia::rules {

// The program lacks whatever had an error reported. `tables` is as for Plan::Compile.
std::unique_ptr<const Program> CompileDocument(const Document& document, std::string_view default_schema,
                                               const std::vector<KnownTable>* tables, Reporter& reporter);

}  // namespace sakia::rules
