// Modules that a running program adds, as Python's `yoke.block` and `yoke.head` do.
//
//   add_module("Gate", {.build = gate, .max_arguments = 1, .origin = "my_blocks.gate"});
//
// A weights file holds no code. So a model that uses such a module lists it under `python_modules`, and a
// program that lacks the module can say what is missing.
#pragma once

#include "graph/modules.h"

namespace yoke {

/// Replaces an earlier one of that name, in the model files that are read from now on. Refuses the name of a
/// built-in module. Any thread may call it.
void add_module(const std::string& name, Module module);

/// Those added so far, by name.
std::map<std::string, std::shared_ptr<const Module>> added_modules();

/// Refuses a file whose `python_modules` lists a module that `model` does not have.
void require_added_modules(const YamlFile& file, const ModelFile& model);
/// Lists the added modules that the model file `root` names under its key `python_modules`.
void note_added_modules(const ModelFile& model, YAML::Node& root);

}  // namespace yoke
