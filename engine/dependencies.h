// Finds which nodes of a program may run at the same time.
#pragma once

#include <vector>

#include "engine/plan.h"

namespace yoke {

/// For each node, the earlier nodes that it must wait for, without those that the others imply. A node waits
/// for another if one of them writes memory that the other touches. That includes memory which the arena
/// reuses, so every order that keeps to the lists gives the same bits.
std::vector<std::vector<int>> find_dependencies(const Plan& plan, const std::vector<Operands>& operands);

}  // namespace yoke
