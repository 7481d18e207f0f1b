// The status page, and the routes under /api/sakia/v1/ that it reads.
#pragma once

#include <vector>

#include "admin/context.h"

namespace sakia {

// The page's own files hold no data, since a browser cannot send a token for them.
std::vector<OpenRoute> StatusPageRoutes();

Result<Reply> AnswerStatus(AdminContext& context, const AdminRequest& request);
Result<Reply> AnswerLargestBuckets(AdminContext& context, const AdminRequest& request);
Result<Reply> AnswerExplain(AdminContext& context, const AdminRequest& request);

}  // namespace sakia
