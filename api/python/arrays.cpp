// The functions of api/arrays.h.

#include <nanobind/stl/string.h>

#include "api/python/conversions.h"
#include "api/python/without_gil.h"

namespace yoke::python {
namespace {

api::ClassNames class_names_from(const nb::dict& names) {
  api::ClassNames converted;
  for (const auto& [id, name] : names) converted[nb::cast<int>(id)] = bytes_of(name);
  return converted;
}

nb::object plot_objects(const nb::dict& members, const nb::dict& names, nb::handle array, int line_width,
                        bool labels, bool confidences, bool boxes, bool masks, bool skeletons,
                        bool probabilities) {
  const api::Objects objects = objects_from(members);
  const api::ClassNames classes = class_names_from(names);
  const api::Image image = image_of(array);
  const api::PlotOptions options{line_width, labels, confidences, boxes, masks, skeletons, probabilities};
  return numpy_of(without_gil([&] { return api::plot(objects, classes, image, options); }));
}

void save_plotted(nb::handle file, nb::handle array) {
  const std::string path = bytes_of(file);
  const api::Image image = image_of(array);
  without_gil([&] { api::save_picture(path, image); });
}

void save_object_crops(const nb::dict& members, const nb::dict& names, nb::handle array, nb::handle folder,
                       nb::handle stem) {
  const api::Objects objects = objects_from(members);
  const api::ClassNames classes = class_names_from(names);
  const api::Image image = image_of(array);
  const std::string path = bytes_of(folder);
  const std::string name = bytes_of(stem);
  without_gil([&] { api::save_crops(objects, classes, image, path, name); });
}

nb::list polygons_of_masks(const nb::dict& members, int width, int height) {
  const api::Objects objects = objects_from(members);
  nb::list polygons;
  for (const auto& polygon : without_gil([&] { return api::mask_polygons(objects, width, height); }))
    polygons.append(numpy_of(polygon));
  return polygons;
}

}  // namespace

void bind_arrays(nb::module_& module) {
  nb::class_<api::TaskHandle>(module, "Task")
      .def(nb::init<std::string>())
      .def("__reduce__", [](const api::TaskHandle& task) {
        return nb::make_tuple(nb::type<api::TaskHandle>(), nb::make_tuple(task.name));
      });
  module.def("plot", plot_objects);
  module.def("save_picture", save_plotted);
  module.def("save_crops", save_object_crops);
  module.def("mask_polygons", polygons_of_masks);
  module.def("rotated_corners",
             [](const nb::dict& members) { return numpy_of(api::rotated_corners(objects_from(members))); });
  module.def("label_text", [](const nb::dict& members, const nb::dict& names, int width, int height,
                              bool with_confidences) {
    return shown_str(
        api::label_text(objects_from(members), class_names_from(names), width, height, with_confidences));
  });
  module.def("describe", [](const nb::dict& members, const nb::dict& names) {
    return shown_str(api::describe(objects_from(members), class_names_from(names)));
  });
}

}  // namespace yoke::python
