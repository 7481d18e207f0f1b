// The admin routes about sync configs: checking them, showing them and deploying them.
#pragma once

#include "admin/context.h"

namespace sakia {

// Under /api/admin/v1/.
Result<Reply> AnswerDiagnostics(AdminContext& context, const AdminRequest& request);
Result<Reply> AnswerValidate(AdminContext& context, const AdminRequest& request);
Result<Reply> AnswerReprocess(AdminContext& context, const AdminRequest& request);

// Under /api/sync-rules/v1/.
Result<Reply> AnswerRulesValidate(AdminContext& context, const AdminRequest& request);
Result<Reply> AnswerRulesDeploy(AdminContext& context, const AdminRequest& request);
Result<Reply> AnswerRulesCurrent(AdminContext& context, const AdminRequest& request);
Result<Reply> AnswerRulesReprocess(AdminContext& context, const AdminRequest& request);

}  // namespace sakia
