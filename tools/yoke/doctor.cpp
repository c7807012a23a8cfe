#include "api/doctor.h"

#include "tools/yoke/commands.h"

namespace yoke {

void add_doctor(CLI::App& command) {
  command.footer("Example: yoke doctor --json > report.json");
  set_action(command, examine_machine);
}

}  // namespace yoke
