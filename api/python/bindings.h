// The parts of the extension module yoke._core. The package's Python files give them their public form.
#pragma once

#include <nanobind/nanobind.h>

namespace yoke::python {

namespace nb = nanobind;

/// Has yoke's exceptions raised as yoke.Error and its subclasses.
void bind_errors(nb::module_& module);
/// api/arrays.h and api/yolo.h.
void bind_arrays(nb::module_& module);
void bind_yolo(nb::module_& module);
/// For yoke.engine.
void bind_graphs(nb::module_& module);
/// For yoke.research.
void bind_registration(nb::module_& module);

}  // namespace yoke::python
