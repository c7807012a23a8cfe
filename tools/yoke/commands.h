#pragma once

#include "api/flags/usage.h"
#include "tools/yoke/flags.h"

namespace yoke {

void add_train(CLI::App& command);
void add_val(CLI::App& command);
void add_detect(CLI::App& command);
void add_track(CLI::App& command);
void add_export(CLI::App& command);
void add_plan(CLI::App& command);
void add_check(CLI::App& command);
void add_audit(CLI::App& command);
void add_info(CLI::App& command);
void add_bench(CLI::App& command);
void add_gradcheck(CLI::App& command);
void add_dump(CLI::App& command);
void add_doctor(CLI::App& command);
void add_settings(CLI::App& command);
void add_shapes(CLI::App& command);

}  // namespace yoke
