#include "tasks/pose/rle.h"

#include <cmath>

#include "graph/module_tree.h"
#include "ops/elementwise/op.h"
#include "ops/flow/op.h"

namespace yoke {
namespace {

/// The weights start so small that the flow changes nothing at first.
void add_flow_layer(const Scope& scope, const Shape& shape, Values& parameters) {
  const double bound = 0.01 * std::sqrt(6.0 / static_cast<double>(shape[0] + shape[1]));
  parameters.push_back(scope.state("weight", Role::weight, shape, shape, [bound](Random& random, int64_t) {
    return random.uniform(-bound, bound);
  }));
  parameters.push_back(scope.state("bias", Role::bias, {shape[0]}, {shape[0]}, uniform_by_fan_in(shape[1])));
  declare_filter(scope, shape);
}

/// Upstream stores these with the weights, although they never change.
void add_flow_constants(const Scope& scope) {
  const auto add = [&](const char* name, const Shape& shape, bool (*is_one)(int64_t index)) {
    scope.state(name, Role::constant, shape, shape, [=](Random&, int64_t i) { return is_one(i) ? 1 : 0; });
  };
  add("loc", {2}, [](int64_t /*index*/) { return false; });
  add("cov", {2, 2}, [](int64_t index) { return index / 2 == index % 2; });
  // The coordinate that each coupling keeps.
  add("mask", {FlowShape::couplings, 2}, [](int64_t index) { return index / 2 % 2 != index % 2; });
}

/// Among COCO's keypoints, the elbows and knees count more, and the wrists and ankles most.
std::vector<double> rle_weights(int64_t count, int values_per_keypoint) {
  if (count == 17 && values_per_keypoint == 3)
    return {1, 1, 1, 1, 1, 1, 1, 1.2, 1.2, 1.5, 1.5, 1, 1, 1.2, 1.2, 1.5, 1.5};
  std::vector<double> equal_weights(count, 1);
  return equal_weights;
}

}  // namespace

Value build_flow(const Scope& scope) {
  declare(scope, "RealNVP");
  add_flow_constants(scope);
  Values parameters;
  for (int network = 0; network < FlowShape::networks; ++network) {
    const bool gives_scale = network % 2 == 0;
    const Scope layers = scope / (gives_scale ? "s" : "t") / (network / 2);
    for (const int layer : {0, 2, 4}) add_flow_layer(layers / layer, FlowShape::of_tensor(layer), parameters);
    for (const int layer : {1, 3}) declare(layers / layer, "nn.SiLU", {{"inplace", false}});
    if (gives_scale) declare(layers / 5, "nn.Tanh");
  }
  parameters[0].graph->set_label(scope.path());
  return emit(PackFlow{}, parameters);
}

Value rle_loss(const Forward& forward, const KeypointErrors& op, Value assigned_gt, Value keypoints,
               const Values& heads) {
  using Out = KeypointErrors::Out;
  Graph& graph = *keypoints.graph;
  const int64_t count = keypoints.type().shape[1];
  const Value weights =
      constant(graph, {keypoints.type().dtype, {count}}, rle_weights(count, op.values_per_keypoint));
  const Values errors = graph.add(op, joined({{assigned_gt, keypoints, weights}, heads}));
  const Value likelihood =
      graph.add(FlowLikelihood{}, {errors[Out::errors], errors[Out::weights], errors[Out::count],
                                   forward.flow})[FlowLikelihood::Out::sum];
  // A keypoint's density counts once for each axis.
  const Value sum = errors[Out::laplace] - likelihood * 2;
  // The floor is that of the whole batch, of which a synchronised rank has only a part.
  const Value whole = forward.share.is_synchronized ? emit(AllReduce{}, {detach(sum)}) : sum;
  return where(whole < 0, 0.0, sum) / Loss::normalizer(forward, errors[Out::count]);
}

}  // namespace yoke
