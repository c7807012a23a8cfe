#include "engine/registry.h"

#include <map>
#include <mutex>
#include <set>
#include <tuple>

namespace yoke {
namespace {

struct KernelRegistry {
  std::mutex mutex;
  std::map<std::string_view, std::set<std::string_view>> op_types;
  std::multimap<std::tuple<std::string_view, std::string_view, DType>, KernelFactory> kernels;
};

KernelRegistry& registry() {
  static KernelRegistry instance;
  return instance;
}

}  // namespace

bool note_op_type(std::string_view name, const std::type_info& type) {
  const std::lock_guard lock(registry().mutex);
  return registry().op_types[name].insert(type.name()).second;
}

void require_unique_op(std::string_view name) {
  const std::lock_guard lock(registry().mutex);
  require(registry().op_types[name].size() < 2, "two ops are named {}; rename one", name);
}

void add_kernel(std::string_view owner, std::string_view op, DType dtype, KernelFactory factory) {
  const std::lock_guard lock(registry().mutex);
  registry().kernels.insert({{owner, op, dtype}, factory});
}

Kernel make_kernel(std::initializer_list<std::string_view> owners, const Node& node, void* context,
                   const Backend& backend) {
  require_unique_op(node.op.name());
  for (const std::string_view owner : owners) {
    std::unique_lock lock(registry().mutex);
    const auto [first, end] = registry().kernels.equal_range({owner, node.op.name(), node.element_type()});
    if (first == end) continue;
    require(std::next(first) == end, "the op {} has two kernels for {}; rename one", node.op.name(),
            backend.name());
    lock.unlock();
    return first->second(node, context);
  }
  refuse("{} has no kernel for {}", backend.name(), node.describe());
}

}  // namespace yoke
