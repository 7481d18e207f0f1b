// How each dialect spells the values of a request.
#pragma once

#include <vector>

#include "base/status.h"
#include "rules/dialect.h"
#include "rules/expression.h"
#include "rules/parser.h"

namespace sakia::rules {

// What a call such as auth.parameter(`args`) reads. kInvalid if `dialect` has no such function.
Result<Expr> BindRequestCall(const Syntax& call, std::vector<Expr> args, Dialect dialect);

// What token_parameters.name or user_parameters.name reads in bucket_definitions. Null for any other column.
Expr BindRequestColumn(const Syntax& column);

}  // namespace sakia::rules
