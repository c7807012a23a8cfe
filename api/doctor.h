// All that `yoke doctor` does.
#pragma once

#include "api/json_report.h"

namespace yoke {

/// Describes the machine and its libraries, and tests each device in each precision against float64 on the
/// CPU. The report's "passed" is false if a test has failed.
JsonReport examine_machine();

}  // namespace yoke
