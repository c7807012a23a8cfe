#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>

#include "api/python/bindings.h"
#include "api/python/without_gil.h"
#include "api/yoke.h"

NB_MODULE(_core, module) {
  using namespace yoke::python;
  // A model in a global variable may outlive the module, which is no leak.
  nb::set_leak_warnings(false);
  wait_for_calls_at_exit();
  bind_errors(module);
  bind_graphs(module);
  bind_registration(module);
  bind_arrays(module);
  bind_yolo(module);
  module.def("version", &yoke::api::version);
  module.def("load_plugin", &yoke::api::load_plugin,
             "Adds the ops, modules, heads and tasks of a C++ plugin.");
}
