// The admin routes that look into the source database. Both are under /api/admin/v1/.
#pragma once

#include "admin/context.h"

namespace sakia {

Result<Reply> AnswerSchema(AdminContext& context, const AdminRequest& request);
Result<Reply> AnswerExecuteSql(AdminContext& context, const AdminRequest& request);

}  // namespace sakia
