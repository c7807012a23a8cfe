#include "tasks/task.h"

#include <map>

#include "engine/error.h"
#include "graph/model.h"

namespace yoke {
namespace {

/// Loading a library must not throw, so a name that is added twice is refused only when it is used.
auto& registered_tasks() {
  static std::multimap<std::string, std::unique_ptr<const Task>, std::less<>> tasks;
  return tasks;
}

}  // namespace

void add_task(std::string name, std::unique_ptr<const Task> task) {
  registered_tasks().emplace(std::move(name), std::move(task));
}

const Task& task_named(std::string_view name) {
  const size_t count = registered_tasks().count(name);
  require(count > 0, "there is no task named '{}'; if a plugin defines it, load that with --plugin", name);
  require(count == 1, "two tasks are named '{}'; rename the plugin's", name);
  return *registered_tasks().find(name)->second;
}

const Task& task_of(const Model& model) {
  return task_named(model.head().task());
}

}  // namespace yoke
