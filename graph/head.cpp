#include "graph/head.h"

#include <algorithm>

#include "graph/scope.h"
#include "ops/concat/op.h"
#include "ops/detection/class_bits.h"
#include "ops/elementwise/op.h"
#include "ops/layout/op.h"
#include "ops/pad_targets/op.h"
#include "ops/reduce/op.h"

namespace yoke {
namespace {

Value add_list_input(Value rows, const std::string& name, int64_t entries, Shape shape,
                     std::optional<DType> dtype) {
  const auto& sources = rows.graph->sources();
  if (const auto known = sources.find(name); known != sources.end()) return {rows.graph, known->second};
  shape.insert(shape.begin(), entries);
  return rows.graph->input(name, {dtype.value_or(rows.type().dtype), std::move(shape)});
}

}  // namespace

PaddedTargets Targets::padded(const Forward& forward) const {
  const PadTargets padding{most_per_image, forward.grid.classes, forward.image_height, forward.image_width};
  const Values padded = rows.graph->add(padding, {rows, starts});
  return {.boxes = padded[0], .classes = padded[1], .mask = padded[2]};
}

Value Targets::progress(const LossSettings& settings) const {
  if (settings.epochs <= 1) return full(*rows.graph, {rows.type().dtype, {1}}, 0);
  return add_list_input(rows, epoch_input, 1, {}, {}) * (1.0 / (settings.epochs - 1));
}

Value Targets::add_object_input(const std::string& name, const Shape& shape,
                                std::optional<DType> dtype) const {
  return add_list_input(rows, name, rows.type().rows(), shape, dtype);
}

Value Targets::unlabelled(Value map, int classes) const {
  const Shape shape = class_bits_type(map.type(), classes).shape;
  return add_image_input(fmt::format("{}{}x{}", unlabelled_input, shape[2], shape[1]),
                         {shape[1], shape[2], shape[3]}, DType::i32);
}

Value Targets::add_image_input(const std::string& name, const Shape& shape,
                               std::optional<DType> dtype) const {
  return add_list_input(rows, name, starts.type().elements() - 1, shape, dtype);
}

Loss Loss::of(const Forward& forward, const Values& terms) {
  Values numbers;
  for (const Value& term : terms) {
    const TensorType& type = term.type();
    require(type.elements() == 1 && type.dtype == real_of(type.dtype),
            "a loss term must be one number of at least 32 bits, not {}", type.str());
    numbers.push_back(reshape(term, {1}));
  }
  const Value means = concat(numbers);
  const Value total = sum(means, {0}) * forward.grid.images;
  // The terms of synchronised ranks are added up, so each reports its fraction of the batch's mean.
  return {total, forward.share.is_synchronized ? means * forward.share.fraction() : means};
}

Value Loss::normalizer(const Forward& forward, Value count) {
  const Value own = detach(sum(count));
  const BatchShare& share = forward.share;
  if (!share.is_synchronized) return clamp_min(own, 1);
  // `of` takes means over this rank's images, so the batch's count is scaled down to as many images.
  return clamp_min(emit(AllReduce{}, {own}), 1) *
         (static_cast<double>(forward.grid.images) / share.all_images);
}

Predictions Predictions::of(Value boxes, Value scores,
                            const std::vector<std::pair<std::string, Value>>& extras) {
  const TensorType& type = boxes.type();
  require(type.shape.size() == 3 && type.channels() == 4 && type.dtype == real_of(type.dtype),
          "predicted boxes must be [image, prediction, 4] in at least 32 bits, not {}", type.str());
  PredictionLayout layout{static_cast<int>(scores.channels())};
  Values columns{boxes, max(scores, {2}), scores};
  for (const auto& [name, extra] : extras) {
    layout.extras.push_back({name, static_cast<int>(extra.channels())});
    columns.push_back(extra);
  }
  return {concat(columns), layout};
}

HeadSettings Head::default_settings() const {
  HeadSettings settings;
  for (const HeadHyperparameter& key : hyperparameters()) settings[key.name] = key.default_value;
  return settings;
}

Loss Head::add_loss(const Forward& forward, const TargetCapacity& capacity, LossSettings settings) const {
  Graph& graph = *forward.outputs.at(0).graph;
  graph.set_label("loss");
  const DType real = real_of(forward.outputs[0].type().dtype);
  const Targets targets{
      graph.input("targets", {real, {std::max<int64_t>(capacity.per_batch, 1), target_columns}}),
      graph.input("starts", {DType::i32, {forward.grid.images + 1}}),
      std::max<int64_t>(capacity.per_image, 1)};
  settings.hyperparameters.merge(default_settings());
  Loss result;
  try {
    result = loss(forward, targets, settings);
  } catch (const InputError& error) {
    refuse("the head's loss: {}", error.what());
  }
  require(result.terms.type().elements() == std::ssize(loss_terms()),
          "the head names {} loss terms, but its loss has {}", loss_terms().size(),
          result.terms.type().elements());
  return result;
}

Values joined(std::initializer_list<Values> lists) {
  Values all;
  for (const Values& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

std::optional<ModelFile> Head::with_widths_of(const ModelFile& /*file*/, const StateDict& /*weights*/) const {
  return std::nullopt;
}

}  // namespace yoke
