// The keys of a MySQL source.
#pragma once

#include "cli/config_section.h"
#include "source/mysql/mysql_source.h"

namespace sakia {

MysqlOptions ReadMysqlOptions(const ConfigSection& section);

}  // namespace sakia
