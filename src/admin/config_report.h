// A sync config and its tables, in the shapes of the official admin API.
#pragma once

#include <string_view>
#include <vector>

#include "admin/validation.h"
#include "base/json_text.h"

namespace sakia {

// The problems of `config`, which `validation` is of, and of the source.
std::vector<JsonText> ProblemsJson(const Validation& validation, std::string_view config);

// The tables that its queries name. Requires a plan.
std::vector<JsonText> TablesJson(const Validation& validation);

// The members of the sync-rules routes' report. They borrow from `validation`.
std::vector<JsonText::Member> RulesReport(const Validation& validation);

}  // namespace sakia
