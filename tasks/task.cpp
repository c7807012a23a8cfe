#include "tasks/task.h"

#include <map>

#include "data/letterbox.h"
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

TargetFormat TargetFormat::of(const ModelFile& model, DType dtype, const BatchShape& shape,
                              HeadSettings given) {
  given.merge(model.head->default_settings());
  return {real_of(dtype), {shape.width, shape.height}, &model, std::move(given)};
}

Instances Task::postprocess_for_image(const Candidates& candidates, const NmsSettings& settings,
                                      const Letterbox& letterbox) const {
  Instances objects = postprocess(candidates, settings);
  letterbox.to_image(objects);
  return objects;
}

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
  return task_named(model.head().task()).for_model(model.file());
}

std::string name_of(const Task& task) {
  for (const auto& [name, owned] : registered_tasks()) {
    const Task& registered = *owned;
    if (typeid(registered) == typeid(task)) return name;
  }
  return "";
}

Protocol protocol_of(const Model& model, const Dialect* family) {
  Protocol protocol = protocol_of(family != nullptr ? *family : model.dialect());
  protocol.scores.stacks_masks = model.file().stacks_masks;
  return task_of(model).protocol(protocol);
}

}  // namespace yoke
