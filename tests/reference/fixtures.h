// Reads the values computed by the upstream trainers; the shared folder's reference/README.md defines them.
#pragma once

#include <nlohmann/json.hpp>

#include "data/batch.h"
#include "engine/io/safetensors.h"
#include "graph/model.h"

namespace yoke {

using Json = nlohmann::json;
using Doubles = std::vector<double>;

/// $YOKE_SHARED, or else the folder "shared" beside the source tree.
fs::path shared_folder();
Json read_json(const fs::path& path);

uint64_t hash_name(std::string_view name);
/// An element, from -1 to 1, of the stream of numbers that a name's hash stands for.
double stream_value(uint64_t hash, uint64_t index);
StateDict formula_weights(const Model& model, int seed);
uint32_t weights_checksum(const Model& model, const StateDict& state);

/// The larger difference in norm and projection from `expected`, over its norm or over `floor` if that is
/// larger.
double digest_error(const std::string& name, const Doubles& values, const Json& expected, double floor = 0);
double median(Doubles values);

/// From NCHW bytes and rows of (image, class, box), which an angle may follow.
Batch batch_of(const HostTensor& images, const HostTensor& targets);
/// From the tensors of a step's input file, with any keypoints.
Batch batch_of(const NamedTensors& input);
std::vector<Instances> labels_of(const HostTensor& targets, int images);
/// A fixture's gains are already scaled to its levels and classes. This undoes that, since the head does it.
LossSettings loss_settings_of(const Json& hyp, const std::string& kind, int levels, int classes);

/// Runs a graph that was built from `model`.
NamedTensors run_model(Graph graph, const Model& model, const StateDict& weights, Device& device,
                       const Batch& batch, const NamedTensors& inputs = {});
/// One output of an anchor-free head, which upstream holds as [image, channel, point].
struct PointHead {
  Values levels;
  int channels;
};
/// Boxes, classes and any extras, and then the same of a one-to-one branch.
std::vector<PointHead> point_heads(const Forward& forward);
/// The maps of those and any prototypes, or the maps of a head with anchors and of its auxiliary heads.
Values all_heads(const Forward& forward);
/// The outputs `prefix`0, `prefix`1, ..., which are shaped like all the heads, as upstream has them.
std::vector<Doubles> upstream_heads(const NamedTensors& outputs, const std::string& prefix,
                                    const Forward& forward);
Doubles upstream_predictions(const HostTensor& decoded, const Model& model);
/// As [image, anchor, y, x, logit], without any unused channels.
Doubles upstream_head(const HostTensor& head, const AnchorGrid& grid);
/// Sorted rows of (level, image, anchor, y, x, target).
std::vector<std::vector<int>> sorted_matches(const HostTensor& slots, const AnchorGrid& grid);

/// The same as (image, point, target) for an anchor-free model, whose `weights` it puts in that order.
std::vector<std::vector<int>> sorted_owners(const HostTensor& owners, const AnchorGrid& grid,
                                            Doubles& weights);
/// The DFL head with the settings of release 8.4.25, which the fixtures without a `version` are
/// from.
const Head& older_dfl_head();
/// The model of a case or an entry of models.json, at its scale and in its dialect.
ModelFile model_file_of(const Json& settings, const fs::path& path, bool tells_dialect = false);

}  // namespace yoke
