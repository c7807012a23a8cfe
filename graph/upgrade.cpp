#include "graph/upgrade.h"

#include <algorithm>

#include "graph/darknet_file.h"
#include "graph/head.h"
#include "graph/model_file.h"

namespace yoke {
namespace {

/// SE took [reduction] and CBAM [reduction, kernel]. A full row is read in only one way.
YAML::Node with_full_arguments(const YAML::Node& row) {
  if (!row.IsSequence() || row.size() != 4 || !row[3].IsSequence()) return row;
  const std::string& module = row[2].Scalar();
  if (module != "SE" && module != "CBAM") return row;
  YAML::Node arguments;
  arguments.push_back("None");
  for (size_t i = 0; i < (module == "SE" ? 1 : 2); ++i) {
    arguments.push_back(i < row[3].size() ? row[3][i] : YAML::Node("None"));
  }
  // A new row, since an alias may share the old one.
  YAML::Node full;
  for (const YAML::Node& item : {row[0], row[1], row[2], arguments}) full.push_back(item);
  full.SetStyle(YAML::EmitterStyle::Flow);
  return full;
}

/// Every SPPF of the ultralytics dialect had no activation after its first convolution.
void keep_linear_sppf(ModelFile& file) {
  for (size_t index = 0; index < file.layers.size(); ++index) {
    const LayerSpec& layer = file.layers[index];
    for (int copy = 0; layer.module == "SPPF" && copy < layer.repeats; ++copy) {
      const std::string path = layer.repeats == 1 ? fmt::format("model.{}.cv1", index)
                                                  : fmt::format("model.{}.{}.cv1", index, copy);
      file.activations.emplace(path, activations::identity);
    }
  }
}

}  // namespace

std::string upgraded_model_text(const NamedText& stored, int classes) {
  if (is_darknet_file(stored.text)) return upgraded_darknet_text(stored.text);
  const YamlFile old(stored);
  YAML::Node root;
  for (const auto& entry : old.root()) {
    const std::string& key = entry.first.Scalar();
    // These had no effect.
    if (entry.second.IsNull() || key == "channel_multiple" || key == "csp_kernel") continue;
    if ((key == "backbone" || key == "head") && entry.second.IsSequence()) {
      for (const YAML::Node& row : entry.second) root[key].push_back(with_full_arguments(row));
    } else {
      root[key] = entry.second;
    }
  }
  // Without a table of sizes, every C3k2 had the inner blocks of the larger sizes.
  if (!old.has("scales") && stored.text.find("C3k2") != std::string::npos) root["scale"] = "m";
  ModelFile file({stored.name, YAML::Dump(root)}, classes);
  const int head_outputs = file.head->output_channels(file, classes);
  if (file.has_layer_of_width(head_outputs)) file.unscaled_width = head_outputs;
  if (file.dialect == &ultralytics_dialect) {
    keep_linear_sppf(file);
    // Its bottlenecks began with a 1x1 convolution, as YOLOv5's do.
    if (std::ranges::count(file.layers, "BottleneckCSP", &LayerSpec::module) > 0) file.csp_kernel = 1;
  }
  return file.portable_source().text;
}

}  // namespace yoke
